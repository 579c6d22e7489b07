"""Data and remarks as the text of a result."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

from apibelt.converters.responses.truncate import Cut, cut
from apibelt.core import json
from apibelt.core.json import JsonObject
from apibelt.core.text import clip


@dataclass(frozen=True, slots=True)
class Window:
    """Which part of a stored result is on show, so that a further cut can say how to go on."""

    select: str = ""
    offset: int | None = None
    total: int | None = None


def render(data: Any, notes: JsonObject, limit: int) -> str | None:
    """The result's text, or None if that would be longer than `limit`."""
    text = _text(data, notes)
    return text if len(text) <= limit else None


def _text(data: Any, notes: JsonObject) -> str:
    """The data alone, or beside its notes in one JSON object."""
    if notes:
        return json.dumps({**notes, "data": data})
    return data if isinstance(data, str) and data else json.dumps(data)


def render_truncated(data: Any, notes: JsonObject, limit: int, handle: str, window: Window) -> str:
    """At most `limit` characters that say what was left out and how to read it."""
    notes = _shortened(notes, limit // 3)
    budget = limit - len(json.dumps(notes)) - 150
    while True:
        kept, cuts = cut(data, budget)
        text = _text(kept, notes | _cut_notes(cuts, handle, window))
        if len(text) <= limit:
            return text
        if budget <= 0:
            return _text(None, {"truncated": "too large", "read_result": {"handle": handle}})
        budget -= len(text) - limit + budget // 100


def take(data: Any, offset: int, count: int | None) -> Any:
    """A range of a list's items, a text's characters or an object's keys."""
    end = None if count is None else offset + count
    if isinstance(data, dict):
        return dict(islice(data.items(), min(offset, len(data)), end and min(end, len(data))))
    return data[offset:end] if isinstance(data, list | str) else data


def _cut_notes(cuts: list[Cut], handle: str, window: Window) -> JsonObject:
    if not cuts:
        return {}
    first, *_ = cuts
    rest: JsonObject = {"handle": handle}
    if select := " | ".join(filter(None, (window.select, _path(first, window)))):
        rest["select"] = select
    rest["offset"] = first.shown + (0 if first.path else window.offset or 0)
    said = [_say(each, window) for each in cuts[:3]] + ["and more"] * (len(cuts) > 3)
    return {"truncated": "; ".join(said), "read_result": rest}


def _path(each: Cut, window: Window) -> str:
    if each.path and isinstance(each.path[0], int):
        each = Cut(
            (each.path[0] + (window.offset or 0), *each.path[1:]), each.shown, each.total, each.unit
        )
    return each.select


def _say(each: Cut, window: Window) -> str:
    if each.path:
        return f"{clip(_path(each, window), 80)}: {each.shown:,} of {each.total:,} {each.unit}"
    start = f" from offset {window.offset:,}" if window.offset else ""
    return f"{each.shown:,} of {window.total or each.total:,} {each.unit}{start}"


def _shortened(notes: JsonObject, budget: int) -> JsonObject:
    if len(json.dumps(notes)) <= budget:
        return notes
    share = max(budget // len(notes), 20)
    return {
        key: clip(note, share) if isinstance(note, str) else note for key, note in notes.items()
    }
