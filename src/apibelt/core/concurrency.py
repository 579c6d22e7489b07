"""Where threads and event loops meet. All logic is async; this carries it to sync code."""

import asyncio
import gc
import inspect
import os
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from apibelt.core.errors import Error

# Held by the one thread that has paused the collector, and so must resume it.
_pausing = threading.Lock()

T = TypeVar("T")


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects and no cycles, which the collector would go over in vain.

    This is the one thing apibelt changes for the whole process, so it never spans an `await`.
    """
    if not (gc.isenabled() and _pausing.acquire(blocking=False)):
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        _resume()


def _resume() -> None:
    if _pausing.locked():
        gc.enable()
        _pausing.release()


if hasattr(os, "register_at_fork"):  # the pausing thread does not exist in a fork's child
    os.register_at_fork(after_in_child=_resume)


class _Mailbox(SimpleQueue[Any]):
    """What a thread that waits for a sync call is asked to do, and finally the finished task."""

    is_read = True


_mailbox: ContextVar[_Mailbox | None] = ContextVar("apibelt_mailbox", default=None)


class _LoopThread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="apibelt", daemon=True)
        self.loop = asyncio.new_event_loop()
        self.start()

    def run(self) -> None:
        self.loop.run_forever()
        tasks = asyncio.all_tasks(self.loop)
        for task in tasks:
            task.cancel()
        if tasks:
            self.loop.run_until_complete(asyncio.wait(tasks, timeout=2))
        self.loop.run_until_complete(self.loop.shutdown_asyncgens())
        self.loop.close()


class Portal:
    """Runs coroutines for sync callers on a loop of its own, so the caller's is never driven."""

    def __init__(self) -> None:
        self._threads: dict[int, _LoopThread] = {}  # by process: a fork's child needs its own
        self._lock = threading.Lock()
        self._chore: Callable[[], Coroutine[Any, Any, None]] | None = None

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        thread = self._thread()
        if thread is threading.current_thread():
            work.close()
            raise Error("An async callback cannot use the sync methods; await the async ones.")
        mailbox, context = _Mailbox(), copy_context()
        context.run(_mailbox.set, mailbox)
        tasks: list[asyncio.Task[T]] = []

        def start() -> None:
            tasks.append(thread.loop.create_task(work, context=context))
            tasks[0].add_done_callback(mailbox.put)

        thread.loop.call_soon_threadsafe(start)
        try:
            while callable(errand := mailbox.get()):
                errand()
        except BaseException:
            thread.loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            raise
        finally:
            mailbox.is_read = False
        if tasks[0].cancelled():
            raise Error("The toolbox was closed during this call.")
        return tasks[0].result()

    def spawn(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Starts `work` in the background, until it ends or the portal closes."""
        return Context().run(asyncio.run_coroutine_threadsafe, work, self._thread().loop)

    def keep_running(self, chore: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs `chore` in the background until the portal closes, in a fork's child too."""
        self._chore = chore
        self._thread()

    def wake(self) -> None:
        """Restarts the chore after a fork."""
        if self._chore:
            self._thread()

    def close(self) -> None:
        self._chore = None
        if thread := self._threads.pop(os.getpid(), None):
            thread.loop.call_soon_threadsafe(thread.loop.stop)
            if thread is not threading.current_thread():
                thread.join(5)

    def _thread(self) -> _LoopThread:
        if thread := self._threads.get(os.getpid()):
            return thread
        with self._lock:
            if os.getpid() not in self._threads:
                self._threads[os.getpid()] = _LoopThread()
                if self._chore:
                    self._running = self.spawn(self._chore())
            return self._threads[os.getpid()]


def on_portal() -> bool:
    return isinstance(threading.current_thread(), _LoopThread)


def has_sync_caller() -> bool:
    return (mailbox := _mailbox.get()) is not None and mailbox.is_read


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Unlike a pool's, this thread can hang without starving other work or the process's exit."""
    outcome: Future[T] = Future()
    errand = partial(copy_context().run, _fulfil, outcome, function, arguments)
    threading.Thread(target=errand, name="apibelt-worker", daemon=True).start()
    return await asyncio.wrap_future(outcome)


async def off_loop(size: int, work: Callable[[], T]) -> T:
    """Does work on `size` bytes, in a thread if it would otherwise hold up the loop."""
    return await in_thread(collector_paused()(work)) if size > 200_000 else work()


async def call_back(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a user's sync or async function without blocking the loop.

    Under a sync call it runs on the caller's own thread, where prompts and thread-locals work.
    """
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    mailbox = _mailbox.get()
    if mailbox is not None and mailbox.is_read and on_portal():
        outcome: Future[Any] = Future()
        mailbox.put(partial(_fulfil, outcome, function, arguments))
        value = await asyncio.wrap_future(outcome)
    else:
        value = await in_thread(function, *arguments)
    return await value if inspect.isawaitable(value) else value


def _fulfil(outcome: Future[T], function: Callable[..., T], arguments: tuple[Any, ...]) -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(function(*arguments))
        except (StopIteration, SystemExit) as error:  # asyncio cannot carry these
            outcome.set_exception(RuntimeError(repr(error)))
        except Exception as error:
            outcome.set_exception(error)


class Gate:
    """A semaphore that tasks on any number of event loops can share."""

    def __init__(self, slots: int = 1) -> None:
        self._slots = slots
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._free = self._slots
        self._waiting: deque[Future[None]] = deque()
        self._lock = threading.Lock()

    async def enter(self, timeout: float | None = None) -> None:
        """Raises `TimeoutError` if no slot comes free within `timeout` seconds."""
        if self._pid != os.getpid():  # whoever held a slot stayed behind in the fork's parent
            self._reset()
        with self._lock:
            if self._free:
                self._free -= 1
                return
            turn: Future[None] = Future()
            self._waiting.append(turn)
        try:
            async with asyncio.timeout(timeout):
                await asyncio.wrap_future(turn)
        except BaseException:
            if not turn.cancel():
                self.leave()
            raise

    def leave(self) -> None:
        with self._lock:
            while self._waiting:
                if (turn := self._waiting.popleft()).set_running_or_notify_cancel():
                    break
            else:
                self._free += 1
                return
        turn.set_result(None)

    async def __aenter__(self) -> None:
        await self.enter()

    async def __aexit__(self, *_: object) -> None:
        self.leave()
