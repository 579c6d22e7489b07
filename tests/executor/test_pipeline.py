"""What holds because every kind of call takes the same stages."""

import asyncio
import itertools
import json
import sqlite3
import threading

import anyio
import pytest

import apibelt
from tests.support.documents import NOTES, contents, document, operation, reply
from tests.support.servers import Reply


def peek() -> str:
    """Look."""
    return "seen"


def test_a_function_obeys_its_rules_or_is_refused_when_registered():
    api = apibelt.Toolbox()
    api.register(peek, risk="read", own_credentials=True)
    assert "own credential" in api.call("peek").content
    assert api.call("peek", auth="ann").content == "seen"
    with pytest.raises(apibelt.Error, match="only to HTTP requests"):
        api.register(peek, name="other", cache=60)


def test_a_further_page_has_its_tools_rules_and_a_record_under_its_parent(load, server):
    server.answer, records = Reply([1], headers={"Link": '</notes?opaque=2>; rel="next"'}), []
    api = load(audit=records.append, rules={"listNotes": {"rate_limit": "1/hour"}})
    page = json.loads(api.call("listNotes").content)["next_page"]
    assert "rate limit" in api.call(page["tool"], page["arguments"]).content
    first, inner, outer = records
    assert (first["parent"], inner["parent"], inner["tool"]) == (None, outer["id"], "listNotes")


def test_the_log_says_what_the_model_got(load):
    records = []
    result = load(audit=records.append).call("listNotes", select="abs(@)")
    assert (records[0]["is_error"], records[0]["error"]) == (True, result.content)


def test_select_applies_to_a_built_in_tool(load, server):
    server.answer, api = list(range(9000)), load()
    handle = json.loads(api.call("listNotes").content)["read_result"]["handle"]
    assert api.call("read_result", {"handle": handle}, select="[1]").content == "1"


def test_a_read_is_recorded_when_it_ends_and_not_with_its_turn(load, server):
    recorded = threading.Event()
    server.answer = lambda seen: [seen.path == "/notes" or recorded.wait(20)]
    api = load(audit=lambda record: recorded.set())
    assert contents(api.run(reply(("getNote", {"id": "1"}), ("listNotes", {})))) == ["[true]"] * 2


async def test_every_call_of_a_cancelled_turn_gets_its_record(load, server):
    records, arrived, ended, is_recorded = [], threading.Event(), threading.Event(), asyncio.Event()

    async def audit(record):
        await asyncio.sleep(0)
        records.append(record)
        if len(records) == 3:
            is_recorded.set()

    server.answer = lambda seen: [arrived.set(), ended.wait(20)]
    api = load(audit=audit, allow="write")
    async with anyio.create_task_group() as group:
        group.start_soon(api.arun, reply(("createNote", {}), ("listNotes", {})))
        await asyncio.to_thread(arrived.wait)
        group.cancel_scope.cancel()
    await is_recorded.wait()
    ended.set()
    assert [(each["event"], each["decision"]) for each in records] == [
        ("intent", "allowed"),
        ("call", "allowed"),
        ("call", "cancelled"),
    ]
    assert "outcome is unknown" in records[1]["error"]


def test_a_sync_audit_function_runs_on_the_callers_thread(load):
    log = sqlite3.connect(":memory:")
    log.execute("create table log(event)")
    api = load(
        allow="write", audit=lambda each: log.execute("insert into log values(:event)", each)
    )
    assert not api.call("createNote").is_error
    assert log.execute("select * from log").fetchall() == [("intent",), ("call",)]


def test_a_write_waits_for_other_services_and_functions(load, server, other_server):
    events = []
    server.answer = other_server.answer = lambda seen: [events.append(seen.headers["host"])]
    api = load(allow="write")
    api.add(NOTES, name="b", base_url=other_server.url)

    @api.register
    async def switch() -> None:
        await asyncio.sleep(0.05)
        events.append("function")

    api.run(reply(("switch", {}), ("b_createNote", {}), ("listNotes", {})))
    assert events == ["function", other_server.host, server.host]


@pytest.mark.parametrize("first", [("createNote", {}), ("createNote", "{"), ("creatNote", {})])
def test_after_a_write_fails_only_other_tools_writes_are_held_back(first, load, server):
    server.answer = lambda seen: Reply({}, 400 if seen.method == "POST" else 200)
    calls = reply(first, ("deleteNote", {"id": "1"}), ("listNotes", {}))
    _, held, read = contents(load(allow="all").run(calls))
    assert (f"{first[0]} failed earlier" in held, read) == (True, "{}")
    assert "DELETE" not in [seen.method for seen in server.seen]


def test_a_batch_of_one_tool_goes_on_after_a_failure(load, server):
    server.answer_in_turn(Reply({}, 400), {})
    assert contents(load(allow="write").run(reply(*[("createNote", {})] * 3)))[1:] == ["{}"] * 2


def test_a_no_store_answer_is_not_shared(load, server):
    count = itertools.count()
    server.answer = lambda seen: Reply([next(count)], headers={"Cache-Control": "no-store"})
    assert sorted(contents(load().run(reply(*[("listNotes", {})] * 3)))) == ["[0]", "[1]", "[2]"]


@pytest.mark.parametrize(
    ("headers", "rule", "requests"),
    [
        ({"Cache-Control": "max-age=60", "ETag": '"1"'}, {}, 2),
        ({"Cache-Control": "max-age=60", "Last-Modified": "Mon, 01 Jan 2001 00:00:00 GMT"}, {}, 2),
        ({"Cache-Control": "max-age=60, immutable", "ETag": '"1"'}, {}, 1),
        ({"Cache-Control": "max-age=60", "ETag": '"1"'}, {"cache": 60}, 1),
        ({"Cache-Control": "max-age=0, max-age=60"}, {}, 2),
        ({"Cache-Control": "max-age=60", "Age": "100, 100"}, {}, 2),
    ],
)
def test_polling_sees_a_change_unless_told_otherwise(headers, rule, requests, load, server):
    server.answer = lambda seen: Reply([len(server.seen)], headers=headers)
    api = load(rules={"*": rule})
    assert [api.call("listNotes").data for _ in range(2)] == [[1], [requests]]


def test_a_write_drops_the_entries_of_every_service_on_its_origin(load, server):
    server.answer = lambda seen: Reply([len(server.seen)], headers={"Cache-Control": "max-age=60"})
    api = load(allow="write", base_url=f"{server.url}/v1")
    api.register("POST", f"{server.url}/v2/take", name="take", description="Take one.")
    assert [api.call(name).data for name in ("listNotes", "take", "listNotes")] == [[1], [2], [3]]


def test_the_approver_sees_every_field_with_long_values_shortened(load):
    header = {"name": "X-As", "in": "header", "schema": {"type": "string"}}
    asked = []
    api = load(document({"POST /m": operation("mail", header, body={})}), approve=asked.append)
    api.call("mail", {"X-As": "boss", "body": {"text": "word " * 9000, "to": ["a"] * 99 + ["all"]}})
    assert all(part in str(asked[0]) for part in ("boss", '"all"', "more characters"))
    assert len(str(asked[0])) < 1200


def test_a_refusal_suggests_the_narrow_rule_first(load):
    api = load(document({"POST /query": operation("query", body={}), "POST /a": operation("add")}))
    refused = api.call("query")
    assert refused.decision == "refused"
    assert refused.content.index('{"query":{"risk":"read"}}') < refused.content.index(
        'allow="write"'
    )
    assert "risk" not in api.call("add").content


def test_a_write_whose_select_fails_holds_nothing_back(load, server):
    first = {"name": "createNote", "arguments": {"body": {"text": "a"}}, "select": "abs(@)"}
    load(allow="all").run(reply(("call_tool", first), ("deleteNote", {"id": "1"})))
    assert [seen.method for seen in server.seen] == ["POST", "DELETE"]


def test_an_unknown_outcome_is_told_even_in_a_turn_with_no_room_left(load, server):
    server.answer = lambda seen: Reply(
        {"text": "word " * 500}, 200 if seen.method == "GET" else 502
    )
    reads = [("getNote", {"id": str(number)}) for number in range(5)]
    api = load(allow="write", max_result_chars=1000, max_turn_chars=1000)
    last = api.run(reply(*reads, ("createNote", {"body": {"text": "a"}})))[-1]["content"]
    assert "502" in last and "outcome is unknown" in last


@pytest.mark.parametrize("pages", ["123456789x", "9" * 5000, "", "²", 0, 1.5])
def test_a_wrong_page_count_is_refused(pages, load):
    result = load().call("call_tool", {"name": "listNotes", "pages": pages})
    assert result.is_error and "pages must be" in result.content


def test_changing_the_data_of_a_result_changes_no_later_reading(load, server):
    server.answer = list(range(5000))
    api = load()
    stored = {"handle": json.loads(api.call("listNotes").content)["read_result"]["handle"]}
    api.call("read_result", stored).data.clear()
    assert api.call("read_result", stored).data == server.answer
