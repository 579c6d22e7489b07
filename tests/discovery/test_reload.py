import asyncio
import contextlib
import gc
import json
import queue
import threading
import time
import tracemalloc
from types import SimpleNamespace

import fastapi
import pytest
import uvicorn
import yaml

import apibelt
from apibelt import Changes
from apibelt.discovery.sources import fetch
from tests.support.documents import INTEGER, STRING, document, fields, operation, parameter, ref
from tests.support.servers import Reply, free_port


def spec(*names, **more):
    return document({f"GET /{name}": operation(name, **more) for name in names})


@pytest.fixture
def file(tmp_path):
    (tmp_path / "api.json").write_text(json.dumps(spec("a", "b", "c")))
    return tmp_path / "api.json"


def test_a_reload_reports_changes_and_keeps_names_order_and_bytes(file, load):
    heard = []
    api = load(file, on_change=heard.append)
    before = api.tools()
    assert not api.reload()
    new = spec("new", "c", "a")
    new["paths"]["/c"]["get"]["summary"] = "Something else."
    new["paths"] = {"/twin": {"get": operation("a")}} | new["paths"]
    file.write_text(json.dumps(new))
    changes = api.reload()
    assert (changes.added[1:], changes.changed, changes.removed, heard) == (
        ["new"],
        ["c"],
        ["b"],
        [changes],
    )
    assert json.dumps(api.tools()[0]) == json.dumps(before[0])
    assert [tool.name for tool in api] == ["a", "c", changes.added[0], "new"]
    assert api.call("b").content.startswith("The tool b was removed.")


def test_a_url_is_asked_conditionally(load, server):
    server.files["/o.json"] = lambda seen: (
        Reply("", 304)
        if seen.headers["if-none-match"] == '"1"'
        else Reply(spec("a"), headers={"ETag": '"1"'})
    )
    api = load(f"{server.url}/o.json")
    assert not api.reload()
    assert [seen.headers["if-none-match"] for seen in server.fetched] == [None, '"1"']
    server.files["/o.json"] = Reply("", 503)
    assert "503" in api.reload().errors["test"]
    server.files["/o.json"] = spec("a", "b")
    assert api.reload() == Changes(added=["b"])


def test_referenced_files_and_overlays_are_followed(tmp_path, load):
    part, overlay = tmp_path / "part.json", tmp_path / "overlay.json"
    operations = {
        "GET /a": operation("a", parameter("q", schema={"$ref": "part.json"})),
        "GET /b": operation("b"),
    }
    (tmp_path / "api.json").write_text(json.dumps(document(operations)))
    part.write_text(json.dumps(STRING))
    overlay.write_text('{"actions": []}')
    api = load(tmp_path / "api.json", overlays=overlay)
    part.write_text(json.dumps(INTEGER))
    assert api.reload() == Changes(changed=["a"])
    overlay.write_text(json.dumps({"actions": [{"target": "$.paths['/b']", "remove": True}]}))
    assert api.reload() == Changes(removed=["b"])
    part.write_text('{"type": ')
    assert "part.json" in api.reload().errors["test"]
    assert not api.call("a", {"q": 1}).is_error


def test_a_half_written_update_keeps_the_last_good_tools(tmp_path, load):
    body = fields(inner=ref("Inner"))
    operations = {
        f"POST /{name}": operation(name, body=json.loads(json.dumps(body))) for name in "ab"
    }
    text = yaml.safe_dump(
        document(operations, components={"schemas": {"Inner": STRING}}), sort_keys=False
    )
    (file := tmp_path / "api.yaml").write_text(text)
    heard = []
    api = load(file, on_change=heard.append)
    before = api.tools()
    for cut in (
        0,
        text.index("paths"),
        text.index("/b:"),
        text.index("components"),
        text.index("$ref") + 9,
    ):
        file.write_text(text[:cut])
        assert "api.yaml" in api.reload().errors["test"]
        assert api.tools() == before
    file.unlink()
    assert api.reload() == api.reload() == heard.pop() != heard[-1]
    file.write_text(text)
    assert not api.reload()


async def test_a_call_in_flight_finishes_on_the_old_definition(file, load, server):
    arrived, release = threading.Event(), threading.Event()
    server.answer = lambda seen: [arrived.set(), release.wait(10)]
    api = load(file)
    call = asyncio.create_task(api.acall("a"))
    await asyncio.to_thread(arrived.wait)
    file.write_text(json.dumps(spec("b")))
    assert (await api.areload()).removed == ["a", "c"]
    release.set()
    assert (await call).data == [None, True]


def test_a_folder_gains_and_loses_services(file, load):
    api = load(file.parent)
    (other := file.with_name("other.json")).write_text(json.dumps(spec("x")))
    assert api.reload() == Changes(added=["other_x"])
    other.rename(other.with_suffix(".yaml"))
    assert not api.reload()
    other.with_suffix(".yaml").unlink()
    assert api.reload() == Changes(removed=["other_x"])
    api.remove("api")
    file.write_text(json.dumps(spec("z")))
    assert (api.reload(), api.services) == (Changes(), [])


def test_a_misspelt_rule_keeps_out_a_service_that_comes_later(load, tmp_path):
    api = load(tmp_path, rules={"list": {"fixed": {"tennant": "me"}}})

    def drop_in(argument):
        listing = operation("list", parameter(argument))
        (tmp_path / "new.json").write_text(json.dumps(document({"GET /": listing})))
        return api.reload()

    assert "no argument 'tennant'" in drop_in("tenant").errors["new"]
    (tmp_path / "other.json").write_text(json.dumps(spec("x")))
    assert (api.reload().added, api.services) == (["other_x"], ["other"])
    assert drop_in("tennant") == Changes(added=["new_list"])


def test_watching_calls_an_async_callback_and_stops_on_close(file, load):
    heard = queue.Queue()

    async def on_change(changes):
        heard.put(changes)

    threads = set(threading.enumerate())
    api = load(file, watch=0.02, on_change=on_change)
    file.write_text(json.dumps(spec("a", "b", "c", "d")))
    assert heard.get(timeout=10) == Changes(added=["d"])
    api.close()
    assert not [each for each in set(threading.enumerate()) - threads if each.name == "apibelt"]


async def test_an_async_callback_runs_on_the_loop_that_subscribed(file, load):
    heard, api = asyncio.Queue(), load(file, watch=0.02)
    unsubscribe = api.subscribe(heard.put)
    file.write_text(json.dumps(spec("a", "b")))
    assert await asyncio.wait_for(heard.get(), 10) == Changes(removed=["c"])
    unsubscribe()
    unsubscribe()


async def test_a_source_that_hangs_holds_up_no_other_and_cancelling_loses_nothing(
    file, load, server
):
    release = threading.Event()
    server.files["/o.json"] = spec("x")
    watched, asked = load(file, watch=0.02), load(file)
    for api in (watched, asked):
        api.add(f"{server.url}/o.json")
    server.files["/o.json"] = lambda seen: release.wait(20) and spec("x", "y")
    file.write_text(json.dumps(spec("a", "b", "c", "d")))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(asked.areload(), 0.02)
    while "d" not in list(watched):
        await asyncio.sleep(0.01)
    assert "y" not in list(watched)
    release.set()
    await asked.areload()
    assert {tool.name for tool in asked} == set("abcdxy")


@pytest.mark.parametrize(
    ("options", "renamed"),
    [
        ({"exclude": "a"}, operation("a2", parameter("tenant"))),
        ({"rules": {"*": {"fixed": {"tenant": "ours"}}}}, operation("a", parameter("tenant_id"))),
        ({"exclude": "admin"}, operation("a", parameter("tenant"), tags=["Admin API"])),
        ({"rules": {"admin": {"risk": "destructive"}}}, operation("a", parameter("tenant"))),
        ({"include": lambda tool: {"a": True}[tool.name]}, operation("a2")),
    ],
)
def test_a_rename_cannot_slip_out_of_a_safeguard(options, renamed, file, load):
    file.write_text(
        json.dumps(document({"GET /a": operation("a", parameter("tenant"), tags=["admin"])}))
    )
    api = load(file, **options)
    before = api.tools()
    file.write_text(json.dumps(document({"GET /a": renamed})))
    assert api.reload().errors
    assert api.tools() == before


SEARCH = {"POST /search": operation("search")}


@pytest.mark.parametrize(
    ("pattern", "risk", "operations"),
    [
        ("search", "read", {"DELETE /index": operation("search")}),
        ("search", "write", {"DELETE /search": operation("search")}),
        ("search", "read", {"PUT /search": operation("search")}),
        ("search*", "read", SEARCH | {"DELETE /index": operation("searchIndex")}),
        ("find*", "read", SEARCH | {"PATCH /index": operation("findAndChange")}),
    ],
)
def test_a_reload_brings_no_more_harmful_method_under_a_lowered_risk(
    pattern, risk, operations, file, load
):
    file.write_text(json.dumps(document(SEARCH)))
    api = load(file, rules={pattern: {"risk": risk}})
    file.write_text(json.dumps(document(operations)))
    assert f"the rule for {pattern!r} would now make" in api.reload().errors["test"]
    assert [tool.method for tool in api] == ["POST"]


def test_a_lowered_risk_is_not_inherited_in_two_steps_or_by_a_new_file(file, load):
    file.write_text(json.dumps(document(SEARCH | {"GET /a": operation("a")})))
    api = load(file.parent, rules={"search": {"risk": "read"}})
    file.write_text(json.dumps(spec("a")))
    assert api.reload() == Changes(removed=["api_search"])
    for path in (file, file.with_name("other.json")):
        path.write_text(json.dumps(document({"DELETE /index": operation("search")})))
    assert sorted(api.reload().errors) == ["api", "other"]


def test_a_lowered_risk_covers_more_of_the_same_method_or_of_one_that_it_names(file, load):
    file.write_text(json.dumps(document(SEARCH)))
    api = load(file, rules={"search*": {"risk": "read"}, "DELETE /drafts*": {"risk": "write"}})
    more = {"POST /b": operation("searchMore"), "DELETE /drafts": operation("dropDrafts")}
    file.write_text(json.dumps(document(SEARCH | more)))
    assert api.reload() == Changes(added=["searchMore", "dropDrafts"])


def test_new_wording_does_not_lower_a_risk(file, load):
    def write(name, summary):
        file.write_text(json.dumps(document({"POST /search": operation(name, summary=summary)})))

    write("search", "Delete the matching notes.")
    api = load(file)
    assert api.tool("search").risk == "destructive"
    for summary in ("Search notes.", "Search all notes."):
        write("search", summary)
        assert api.reload() == Changes(changed=["search"])
        assert (api.tool("search").risk, load(file).tool("search").risk) == ("destructive", "read")


@pytest.mark.parametrize("is_for_one_operation", [False, True])
@pytest.mark.parametrize("to", ["path", "origin"])
def test_a_reload_moves_no_call_unannounced(
    to, is_for_one_operation, file, load, server, other_server
):
    first = {"servers": [{"url": f"{server.url}/sandbox"}]}
    file.write_text(json.dumps(spec("a") | first))
    api = load(file, base_url=None)
    url = f"{server.url}/live" if to == "path" else f"{other_server.url}/sandbox"
    moved = {"servers": [{"url": url}]}
    file.write_text(
        json.dumps(spec("a", **moved) | first if is_for_one_operation else spec("a") | moved)
    )
    assert f"moves calls from {server.url}/sandbox to {url}" in api.reload().errors["test"]
    api.call("a")
    assert [seen.path for seen in (server if to == "path" else other_server).seen] == ["/sandbox/a"]
    assert bool(api.reload().errors) == (to == "path")


def test_the_watcher_waits_for_a_yaml_file_to_stop_changing(tmp_path, load, monkeypatch):
    """The file's time is set, and the watcher's waits are counted, so that no real time matters."""
    file, heard, waits = tmp_path / "api.yaml", queue.Queue(), threading.Semaphore(0)
    file.write_text(yaml.safe_dump(spec("a", "b")))
    monkeypatch.setattr(fetch, "SETTLING_SECONDS", 0.001)

    def now():
        waits.release()
        return file.stat().st_mtime + age

    age = 1
    monkeypatch.setattr(fetch, "time", SimpleNamespace(time=now, monotonic=time.monotonic))
    api = load(file, watch=0.01, on_change=heard.put)
    (half := tmp_path / "half").write_text(yaml.safe_dump(spec("a")))
    half.replace(file)
    while waits.acquire(blocking=False):
        pass
    assert all(waits.acquire(timeout=10) for _ in range(100))
    assert (len(list(api)), heard.empty()) == (2, True)
    age = 3
    assert heard.get(timeout=10) == Changes(removed=["b"])


def test_a_problem_that_was_there_from_the_start_blocks_no_update(file, load):
    text = '{"openapi": "3.0.0", "paths": {"/a": {"get": {}, "get": {"summary": "%s"}}}}'
    file.write_text(text % "Old")
    api = load(file)
    file.write_text(text % "New")
    assert api.reload().affects_tools


def test_a_clash_keeps_the_old_tools_until_it_is_gone(file, load):
    api = load(file)
    api.add(spec("x"))
    file.write_text(json.dumps(spec("a", "x")))
    assert "in both" in api.reload().errors["test"]
    api.remove("test_2")
    assert api.reload() == Changes(added=["x"], removed=["b", "c"])


def test_a_thousand_reloads_leave_memory_and_threads_flat(load, server):
    version = 0
    server.files["/o.json"] = lambda seen: (
        server.fetched.clear() or spec(*"abcdefgh", summary=f"Version {version}.")
    )
    api, marks = load(f"{server.url}/o.json"), []
    tracemalloc.start()
    for version in range(1, 1001):
        assert len(api.reload().changed) == 8
        assert not api.call("a").is_error
        server.seen.clear()
        if version in (200, 1000):
            gc.collect()
            marks.append((tracemalloc.get_traced_memory()[0], threading.active_count()))
    tracemalloc.stop()
    assert marks[1][0] - marks[0][0] < 200_000
    assert marks[1][1] <= marks[0][1] + 1


@contextlib.contextmanager
def fastapi_service(port, *routes):
    app = fastapi.FastAPI()
    for route in routes:
        app.get(f"/{route}", operation_id=route)(lambda: "pong")
    service = uvicorn.Server(uvicorn.Config(app, port=port, log_level="critical"))
    thread = threading.Thread(target=service.run)
    thread.start()
    while not service.started and thread.is_alive():
        time.sleep(0.01)
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        service.should_exit = True
        thread.join()


def test_a_fastapi_apps_address_and_pages_lead_to_its_document():
    with fastapi_service(free_port(), "ping") as url:
        for page in ("", "/docs", "/redoc"):
            assert apibelt.load(url + page).call("ping").data == "pong"


async def test_services_change_under_fifty_callers(file, load):
    (steady := file.with_name("steady.json")).write_text(json.dumps(spec("s")))
    api, port, results = load(steady.parent, watch=0.05), free_port(), []

    async def caller(name):
        while True:
            results.append(await api.acall(name))
            await asyncio.sleep(0.05)

    with fastapi_service(port, "ping") as url:
        await api.aadd(url, name="live")
        callers = [asyncio.create_task(caller(name)) for name in ("steady_s", "api_a") * 25]
        await asyncio.sleep(0.2)
    await asyncio.sleep(0.2)
    with fastapi_service(port, "ping", "fresh"):
        file.with_name("dropped.json").write_text(json.dumps(spec("d")))
        file.write_text('{"openapi": "3.1.0", "pa')
        async with asyncio.timeout(30):
            while not (api.tool("live_fresh") and api.tool("dropped_d")):
                await asyncio.sleep(0.005)
        assert [(await api.acall(name)).status for name in ("live_fresh", "dropped_d")] == [
            200,
            200,
        ]
        assert list((await api.areload()).errors) == ["api"]
        await asyncio.sleep(0.2)
    enough = len(results) + 100
    while len(results) < enough:
        await asyncio.sleep(0.01)
    for task in callers:
        task.cancel()
    assert [result.content for result in results if result.is_error] == []


@pytest.mark.parametrize("asked", ["get_item_217", "GetItem217", "getItme217", "api.getItem217"])
def test_an_unknown_name_is_answered_with_the_nearest_of_many(asked, load):
    api = load(spec(*(f"{verb}Item{number}" for verb in ("get", "list") for number in range(300))))
    assert "Did you mean getItem217" in api.call(asked).content
