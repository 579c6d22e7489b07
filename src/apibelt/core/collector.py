"""Keeps the garbage collector out of bulk work."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Held by the one thread that has paused the collector, and so must resume it.
_pausing = threading.Lock()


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
