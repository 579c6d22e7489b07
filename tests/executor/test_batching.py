import asyncio
import json
import threading
import time

import pytest

import apibelt
from tests.support.documents import NOTES, STRING, contents, document, operation, parameter, reply
from tests.support.servers import HANG_UP, Reply


def meeting(parties):
    """Answers only once that many requests are open together."""
    barrier = threading.Barrier(parties, timeout=10)
    return lambda seen: [barrier.wait() * 0, seen.path]


def notes(*ids):
    return [("getNote", {"id": str(each)}) for each in ids]


def test_reads_overlap_and_answers_keep_their_order(load, server):
    server.answer = meeting(5)
    messages = load().run(reply(*notes(*range(5))))
    assert [(each["tool_call_id"], each["content"]) for each in messages] == [
        (f"call_{n}", f'[0,"/notes/{n}"]') for n in range(5)
    ]


def test_equal_reads_share_a_request_but_not_across_a_write(load, server):
    write = ("createNote", {"body": {}})
    messages = load(allow="write").run(reply(*notes(1, 1), write, write, *notes(1, 1)))
    assert contents(messages) == ["{}"] * 6
    assert [seen.method for seen in server.seen] == ["GET", "POST", "POST", "GET"]


def test_a_write_waits_for_earlier_calls_and_later_ones_wait_for_it(load, server):
    events = []

    def answer(seen):
        events.append(f"+{seen.method}")
        time.sleep(0.05)
        events.append(f"-{seen.method}")
        return {}

    server.answer = answer
    load(allow="write").run(
        reply(*notes(1), ("createNote", {}), ("saveNote", {"id": "1"}), *notes(2))
    )
    assert events == ["+GET", "-GET", "+POST", "-POST", "+PUT", "-PUT", "+GET", "-GET"]


def test_reads_of_different_services_overlap(load, server, other_server):
    server.answer = other_server.answer = meeting(2)
    api = load()
    api.add(NOTES, name="b", base_url=other_server.url)
    assert contents(api.run(reply(("listNotes", {}), ("b_listNotes", {})))) == ['[0,"/notes"]'] * 2


def test_one_failing_call_does_not_affect_its_neighbours(load, server):
    too_deep = Reply("<a>" * 5000 + "</a>" * 5000, headers={"Content-Type": "text/xml"})
    server.answer = lambda seen: {"/notes/2": HANG_UP, "/notes/3": too_deep}.get(
        seen.path, ["fine"]
    )
    calls = [*notes(1, 2, 3), ("nope", {}), ("getNote", '{"id": '), *notes(4)]
    answers = contents(load(retries=0).run(reply(*calls)))
    assert [answer == '["fine"]' for answer in answers] == [True, False, False, False, False, True]


def test_concurrency_is_limited_per_service(load, server):
    open_now, peaks, pair = [], [], meeting(2)

    def answer(seen):
        open_now.append(seen)
        peaks.append(len(open_now))
        pair(seen)
        time.sleep(0.02)
        open_now.pop()
        return {}

    server.answer = answer
    assert contents(load(concurrency=2).run(reply(*notes(*range(8))))) == ["{}"] * 8
    assert max(peaks) == 2


@pytest.mark.parametrize(
    "options", [{"rate_limit": "2/hour"}, {"rules": {"getNote": {"rate_limit": "2/h"}}}]
)
def test_a_rate_limit_beyond_the_deadline_is_passed_to_the_model(options, load, server):
    answers = contents(load(**options).run(reply(*notes(1, 2, 3))))
    assert "rate limit is reached; try again in" in answers[2]
    assert len(server.seen) == 2


def test_a_rate_limit_within_the_deadline_is_waited_for(load):
    api, started = load(rate_limit="2/0.2s"), time.monotonic()
    assert contents(api.run(reply(*notes(*range(5))))) == ["{}"] * 5
    assert time.monotonic() - started >= 0.4


QUOTES = document(
    {
        "GET /quotes/{symbol}": operation(
            "getQuote", parameter("symbol", "path"), parameter("unit")
        ),
        "GET /quotes": operation(
            "getQuotes",
            parameter("symbols", schema={"type": "array", "items": STRING, "maxItems": 3}),
            parameter("unit"),
        ),
    }
)
MERGE = {"into": "getQuotes", "argument": "symbol", "list_argument": "symbols"}


def quotes(*symbols, **more):
    return [("getQuote", {"symbol": symbol, **more}) for symbol in symbols]


def asked(seen):
    return [value for name, value in seen.query if name == "symbols"]


@pytest.mark.parametrize(
    ("shape", "more"),
    [
        (lambda items: items[::-1], {}),
        (lambda items: {"count": 1, "total": len(items), "data": items}, {}),
        (lambda items: {item["symbol"]: item for item in items}, {}),
        (lambda items: {"a": [1] * 9, "b": {"c": items}}, {"items": "b.c", "key": "symbol"}),
    ],
)
def test_merged_calls_each_get_their_own_item_or_error(shape, more, load, server):
    server.answer = lambda seen: shape(
        [{"symbol": each.upper()} for each in asked(seen) if each != "X"]
    )
    api = load(QUOTES, exclude="getQuotes", rules={"getQuote": {"merge": MERGE | more}})
    answers = contents(api.run(reply(*quotes("A", "b", "X", "A", "D", "E"))))
    assert answers.pop(2) == "Nothing was found for symbol X."
    assert [json.loads(answer)["symbol"] for answer in answers] == list("ABADE")
    assert sorted(map(asked, server.seen)) == [["A", "b", "X"], ["D", "E"]]


def test_only_calls_that_agree_on_the_rest_are_merged(load, server):
    server.answer = lambda seen: [{"symbol": each} for each in asked(seen)]
    api = load(QUOTES, rules={"getQuote": {"merge": MERGE | {"max_size": 2}}})
    api.run(reply(*quotes("A", "B", "C", unit="eur"), *quotes("D")))
    assert sorted(seen.target for seen in server.seen) == [
        "/quotes/C?unit=eur",
        "/quotes/D",
        "/quotes?symbols=A&symbols=B&unit=eur",
    ]


def test_a_bad_value_that_fails_the_bulk_request_fails_only_its_own_call(load, server):
    server.answer = lambda seen: Reply({"ok": True}, 400 if "X" in seen.target else 200)
    answers = contents(
        load(QUOTES, rules={"getQuote": {"merge": MERGE}}).run(reply(*quotes("A", "X")))
    )
    assert answers[0] == '{"ok":true}'
    assert "HTTP 400" in answers[1]


@pytest.mark.parametrize(
    "first_page",
    [
        {"results": [{"symbol": "A"}], "next": "/more"},
        {"results": [{"symbol": "A"}], "count": 2},
        {"results": [{"symbol": "A"}], "meta": {"next_cursor": "b"}},
        Reply([{"symbol": "A"}], headers={"X-Total-Count": "2"}),
    ],
)
def test_what_a_paged_bulk_answer_leaves_out_is_fetched_singly(first_page, load, server):
    server.answer_in_turn(first_page, {"symbol": "B"})
    answers = contents(
        load(QUOTES, rules={"getQuote": {"merge": MERGE}}).run(reply(*quotes("A", "B")))
    )
    assert (answers, server.last.path) == (['{"symbol":"A"}', '{"symbol":"B"}'], "/quotes/B")


def test_merged_calls_keep_to_their_own_tools_cache_and_rate(load, server):
    server.answer = lambda seen: [{"symbol": each} for each in asked(seen)]
    api = load(QUOTES, rules={"getQuote": {"merge": MERGE, "cache": 60, "rate_limit": "2/hour"}})
    api.run(reply(*quotes("A", "B")))
    cached, *_ = contents(api.run(reply(*quotes("B", "C", "D"))))
    assert json.loads(cached)["data"] == {"symbol": "B"}
    assert all("rate limit" in each for each in contents(api.run(reply(*quotes("E", "F")))))
    assert list(map(asked, server.seen)) == [["A", "B"], ["C", "D"]]


def test_no_store_holds_for_the_items_of_a_bulk_answer(load, server):
    server.answer = Reply([{"symbol": "A"}, {"symbol": "B"}], headers={"Cache-Control": "no-store"})
    api = load(QUOTES, rules={"getQuote": {"merge": MERGE, "cache": 60}})
    for _ in range(2):
        api.run(reply(*quotes("A", "B")))
    assert len(server.seen) == 2


def test_a_throttled_bulk_request_does_not_fan_out_or_borrow_the_services_login(load, server):
    server.answer = Reply("", 429, {"Retry-After": "120"})
    api = load(QUOTES, auth="admin", rules={"getQuote": {"merge": MERGE, "own_credentials": True}})
    answers = contents(api.run(reply(*quotes("A", "B")), headers={"X-Api-Key": "ann"}))
    assert all("429" in answer for answer in answers)
    assert [seen.headers["authorization"] for seen in server.seen] == [None]


def test_a_callback_that_meets_a_cancellation_fails_only_its_own_call(load, server):
    async def token():
        raise asyncio.CancelledError

    api = load(allow="write")
    api.add(NOTES, name="b", base_url=f"{server.url}/b", auth=token)
    failed, fine = contents(api.run(reply(("b_createNote", {}), ("listNotes", {}))))
    assert (failed, fine) == ("The call failed unexpectedly (CancelledError).", "{}")


@pytest.mark.parametrize("wrong", [{"into": "nope"}, {"list_argument": "ids"}, {"argument": "id"}])
def test_a_merge_rule_that_cannot_work_raises(wrong, load):
    with pytest.raises(apibelt.Error, match=r"merge|no argument"):
        load(QUOTES, rules={"getQuote": {"merge": MERGE | wrong}})
