"""Closing, forking and short-lived threads leave nothing hanging or open."""

import asyncio
import gc
import os
import signal
import sys
import threading
import time
import weakref
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

import apibelt
from apibelt.core.concurrency import Portal, call_back, fork_safe_lock
from tests.support.servers import Reply


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_the_loops_of_finished_threads_are_let_go(load):
    api, loops = load(), weakref.WeakSet()

    def call():
        loops.add(loop := asyncio.new_event_loop())
        assert loop.run_until_complete(api.acall("listNotes")).status == 200

    for _ in range(10):
        (thread := threading.Thread(target=call)).start()
        thread.join()
    gc.collect()
    gc.collect()
    assert len(loops) == 1


def test_a_call_that_meets_a_closed_loop_says_so(monkeypatch):
    portal = Portal()
    thread = portal._thread()
    portal.close()
    monkeypatch.setattr(portal, "_thread", lambda: thread)
    with pytest.raises(apibelt.Error, match="closed during this call"):
        portal.run(asyncio.sleep(0))


def test_a_call_that_arrives_while_the_loop_stops_never_starts(monkeypatch):
    portal, started, ran = Portal(), threading.Event(), []
    thread = portal._thread()
    monkeypatch.setattr(portal, "_thread", lambda: thread)

    async def late():
        ran.append(True)

    async def slow_to_stop(pool):
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            calls.append(pool.submit(portal.run, late()))
            await asyncio.Event().wait()

    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(portal.run, slow_to_stop(pool))]
        started.wait()
        portal.close()
    assert ([type(call.exception()) for call in calls], ran) == ([apibelt.Error] * 2, [])


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_lock_that_another_thread_holds_is_free_after_a_fork():
    lock = fork_safe_lock()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: lock().acquire()).result()
        assert not lock().acquire(blocking=False)
        if not (child := os.fork()):
            os._exit(not lock().acquire(blocking=False))
    assert os.waitpid(child, 0)[1] == 0


def test_after_ctrl_c_a_sent_write_is_recorded_on_the_callers_thread(load, server):
    caller, records, release = threading.get_ident(), [], threading.Event()
    server.answer = lambda _: [signal.pthread_kill(caller, signal.SIGINT), release.wait(60)]
    api = load(allow="write", audit=lambda line: records.append((line, threading.get_ident())))
    with pytest.raises(KeyboardInterrupt):
        api.call("createNote")
    release.set()
    assert [(line["event"], thread) for line, thread in records] == [
        ("intent", caller),
        ("call", caller),
    ]


def test_a_callback_neither_hangs_nor_is_lost_when_its_caller_leaves():
    portal, outcomes = Portal(), Future()

    def interrupt():
        raise KeyboardInterrupt

    async def shielded():
        callbacks = call_back(interrupt), call_back(lambda: "ran")
        first, last = (asyncio.create_task(each) for each in callbacks)
        await asyncio.wait([first, last])
        outcomes.set_result((type(first.exception()), last.result()))

    async def work():
        await asyncio.shield(shielded())

    with pytest.raises(KeyboardInterrupt):
        portal.run(work())
    assert outcomes.result(60) == (apibelt.Error, "ran")
    portal.close()


@pytest.mark.parametrize("is_async", [False, True])
async def test_closing_lets_an_async_call_in_flight_finish(load, server, is_async):
    arrived, release = threading.Event(), threading.Event()
    server.answer = lambda _: [arrived.set(), release.wait(60)]
    api = load(allow="write")
    call = asyncio.create_task(api.acall("createNote"))
    await asyncio.to_thread(arrived.wait)
    [pool] = api._http._transport._pools.values()
    await (api.aclose() if is_async else asyncio.to_thread(api.close))
    release.set()
    assert ((await call).status, pool._connector.closed) == (200, True)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_fork_waits_for_an_import_on_first_use(load, server, monkeypatch):
    started, forking, imported = threading.Event(), threading.Event(), []
    os.register_at_fork(before=forking.set)  # The newest hook runs first.

    class SlowFinder:
        def find_spec(self, name, *_):
            if name == "imagesize":
                started.set()
                forking.wait(60)
                time.sleep(0.1)
                imported.append(True)

    monkeypatch.delitem(sys.modules, "imagesize", raising=False)
    monkeypatch.setattr(sys, "meta_path", [SlowFinder(), *sys.meta_path])
    server.answer = Reply(b"GIF89a\x01\x00\x01\x00", headers={"Content-Type": "image/gif"})
    (caller := threading.Thread(target=load().call, args=["listNotes"])).start()
    assert started.wait(60)
    if not (child := os.fork()):
        os._exit(not (imported and "imagesize" in sys.modules))
    caller.join()
    assert os.waitpid(child, 0)[1] == 0
