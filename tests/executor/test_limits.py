"""Concurrency and rate limits under overload and cancellation."""

import asyncio
import threading
import time

import pytest

import apibelt
from apibelt.core.rules import Rate
from apibelt.net import client
from tests.support.documents import NOTES


class Held:
    """An API that holds back its responses until told, under a clock that moves only when told."""

    def __init__(self, server, monkeypatch):
        self.arrivals, self.released, self.skipped = threading.Semaphore(0), threading.Event(), 0
        server.answer = lambda _: [self.arrivals.release(), self.released.wait(60)]
        monotonic = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + self.skipped)

    async def start(self, call):
        """Starts a call, and returns when its request has arrived."""
        task = asyncio.create_task(call)
        await asyncio.to_thread(self.arrivals.acquire)
        return task


@pytest.fixture
def held(server, monkeypatch):
    return Held(server, monkeypatch)


async def queued(*calls):
    """Starts calls, and lets them run until they have to wait."""
    tasks = [asyncio.create_task(call) for call in calls]
    for _ in range(50):
        await asyncio.sleep(0)
    return tasks


@pytest.mark.parametrize(("seconds", "is_sent"), [(100, True), (400, False), (900, False)])
async def test_a_queued_write_is_sent_only_with_time_to_finish(
    load, server, held, seconds, is_sent
):
    api = load(allow="write", concurrency=1, timeout=1000)
    first = await held.start(api.acall("createNote"))
    [second] = await queued(api.acall("createNote"))
    held.skipped = seconds
    held.released.set()
    assert not (await first).is_error
    assert (await second).content.startswith("Nothing was sent: too little") != is_sent
    assert len(server.seen) == 1 + is_sent
    assert not (await api.acall("createNote")).is_error


async def test_a_write_whose_credentials_took_its_time_is_not_sent(load, server, held):
    def token():
        held.skipped += 900
        return "token"

    result = await load(allow="write", auth=token, timeout=1000).acall("createNote")
    assert (result.content.startswith("Nothing was sent"), server.seen) == (True, [])


async def test_our_own_start_up_takes_none_of_a_writes_time(load, server, held, monkeypatch):
    def slow_start(start=client._default_transport):
        held.skipped += 900
        return start()

    monkeypatch.setattr(client, "_default_transport", slow_start)
    held.released.set()
    result = await load(allow="write", rate_limit="5/s", timeout=1000).acall("createNote")
    assert (result.is_error, len(server.seen)) == (False, 1)


async def test_a_tools_rate_holds_after_waiting_for_a_slot(load, server, held):
    api = load(concurrency=1, timeout=1000, rules={"getNote": {"rate_limit": "1/600s"}})
    first = await held.start(api.acall("listNotes"))
    held.skipped = 300
    second, third = await queued(*(api.acall("getNote", {"id": each}) for each in "12"))
    held.skipped = 950
    held.released.set()
    assert not (await first).is_error and not (await second).is_error
    assert "rate limit is reached" in (await third).content
    assert len(server.seen) == 2


@pytest.mark.parametrize(
    "options", [{"rate_limit": "1/100s"}, {"rules": {"*": {"rate_limit": "1/100s"}}}]
)
async def test_cancelled_calls_keep_no_place(load, server, held, options):
    held.released.set()
    api = load(timeout=550, **options)
    await api.acall("listNotes")
    *waiting, beyond = await queued(*(api.acall("listNotes") for _ in range(6)))
    assert "try again in" in beyond.result().content
    assert all(task.cancel() for task in waiting)
    await asyncio.wait(waiting)
    held.skipped = 100
    [next_call] = await queued(api.acall("listNotes"))
    assert ((await next_call).is_error, len(server.seen)) == (False, 2)


async def test_a_call_that_waits_for_its_rate_holds_up_no_other_tool(server):
    options = {"concurrency": 1, "timeout": 1000, "rules": {"listNotes": {"rate_limit": "1/600s"}}}
    async with await apibelt.aload(NOTES, base_url=server.url, **options) as api:
        await api.acall("listNotes")
        [waiting] = await queued(api.acall("listNotes"))
        assert not (await api.acall("getNote", {"id": "1"})).is_error
        assert waiting.cancel()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1/500ms", 0.5), ("1/ms", 0.001), ("1/2m", 120), ("1 / 2 mins", 120), ("1/.5s", 0.5)],
)
def test_the_units_of_a_rate(text, seconds):
    assert Rate.parse(text) == Rate(1, seconds)


@pytest.mark.parametrize("text", ["1/0s", "1/.s", "0/s", "1/us", "1/", "1/month"])
def test_a_rate_that_means_nothing_is_refused(text):
    with pytest.raises(apibelt.Error, match="should look like"):
        Rate.parse(text)
