"""Decides which tools `tools()` offers: all of them, those that fit a query, or none but search."""

from apibelt.converters.tools.tool import Tool
from apibelt.core.types import Mode
from apibelt.discovery.snapshot import Snapshot

AUTO_LIST_BYTES = 100_000


def listed(
    snapshot: Snapshot, mode: Mode, query: str | None, room: int | None
) -> tuple[list[Tool], bool]:
    """The tools to list, and whether the model must search for others.

    `room` is how many the provider takes.
    """
    if query is not None:
        return snapshot.search(str(query), 10), mode == "search"
    if mode == "search" or (mode == "auto" and not _fits(snapshot, room)):
        return [], True
    return list(snapshot), False


def _fits(snapshot: Snapshot, room: int | None) -> bool:
    size = 0
    for count, tool in enumerate(snapshot, start=1):
        size += len(tool.parameters_json) + len(tool.description.encode()) + 100
        if size > AUTO_LIST_BYTES or (room is not None and count > room):
            return False
    return True
