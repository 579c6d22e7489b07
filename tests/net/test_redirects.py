"""What a request keeps and drops when it is redirected."""

import time

import pytest

from apibelt.net.client import Http
from apibelt.net.models import Request
from tests.support.servers import Reply


@pytest.fixture
async def send(server):
    http = Http()

    def redirected(method, status, headers, body=None, to="/b"):
        server.answer_in_turn(Reply("", status, {"Location": to}), {})
        return http.send(Request(method, f"{server.url}/a", headers, body), time.monotonic() + 60)

    yield redirected
    await http.aclose()


@pytest.mark.parametrize("name", ["If-None-Match", "if-modified-since"])
async def test_a_validator_is_not_sent_to_another_url(send, server, name):
    await send("GET", 302, {name: "x", "Key": "k"})
    assert [(seen.headers[name], seen.headers["key"]) for seen in server.seen] == [
        ("x", "k"),
        (None, "k"),
    ]


@pytest.mark.parametrize("name", ["If-None-Match", "If-Match"])
async def test_a_write_keeps_the_condition_that_guards_it(send, server, name):
    await send("PUT", 307, {name: "*"}, b"1")
    assert (server.last.path, server.last.headers[name]) == ("/b", "*")


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_a_query_is_repeated_but_fetched_after_a_303(send, server, status):
    await send("QUERY", status, {"Content-Type": "a/b"}, b"q")
    expected = ("GET", b"", None) if status == 303 else ("QUERY", b"q", "a/b")
    assert (server.last.method, server.last.body, server.last.headers["content-type"]) == expected


@pytest.mark.parametrize(("status", "sent"), [(303, [("GET", b"", None)]), (307, [])])
async def test_a_query_takes_nothing_to_another_origin(send, other_server, status, sent):
    await send("QUERY", status, {"Key": "k"}, b"q", to=other_server.url)
    assert [(seen.method, seen.body, seen.headers["key"]) for seen in other_server.seen] == sent
