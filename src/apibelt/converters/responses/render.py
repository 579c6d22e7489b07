"""Data and remarks as the text of a result."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Any

from apibelt.converters.responses.truncate import Cut, cut
from apibelt.core import json
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject
from apibelt.core.text import clip

MAX_SELECT_CHARS = 2000

_MAX_GROWTH = 200


@dataclass(frozen=True, slots=True)
class Window:
    """Which part of a stored result is on show, so that a further cut can say how to go on."""

    select: str = ""
    offset: int = 0
    total: int | None = None


WHOLE = Window()


def render(data: Any, notes: JsonObject) -> str:
    """The data alone, or beside its notes in one JSON object."""
    if notes:
        return json.dumps({**notes, "data": data})
    return data if isinstance(data, str) and data else json.dumps(data)


def render_cut(
    data: Any, notes: JsonObject, limit: int, handle: str, window: Window = WHOLE
) -> str:
    """At most `limit` characters that say what was left out and how to read it."""
    notes = _shortened(notes, limit // 3)
    budget = limit - len(json.dumps(notes)) - 150
    while True:
        kept, cuts = cut(data, budget)
        text = render(kept, notes | _cut_notes(cuts, handle, window))
        if len(text) <= limit:
            return text
        if budget <= 0:
            return render(None, {"truncated": "too large", "read_result": {"handle": handle}})
        budget -= len(text) - limit + budget // 100


def select(data: Any, expression: str) -> Any:
    if isinstance(data, str):
        raise Refusal("select cannot apply: the response is text, not JSON.")
    try:
        return compile_select(expression).search(data)
    except (ValueError, TypeError, RecursionError) as error:
        raise Refusal(f"select failed: {clip(str(error), 300)}") from None


def compile_select(expression: str) -> Any:
    import jmespath

    try:
        compiled = jmespath.compile(expression[: MAX_SELECT_CHARS + 1])
        is_too_much = len(expression) > MAX_SELECT_CHARS or _growth(compiled.parsed) > _MAX_GROWTH
    except (ValueError, RecursionError) as error:
        raise Refusal(f"select is not valid JMESPath: {clip(str(error), 300)}") from None
    if is_too_much:
        raise Refusal("select is too long, or copies the data too many times.")
    return compiled


def _growth(node: Any) -> int:
    """How many copies of its input an expression can make. Each `[@,@]` in a chain doubles it."""
    inner = [_growth(child) for child in node["children"] if isinstance(child, dict)]
    if node["type"] == "function_expression" and node["value"] == "to_string":
        return 2 * math.prod(inner)  # each escape gets escaped
    if node["type"] == "function_expression" and node["value"] == "join":
        inner += [_MAX_GROWTH for first in node["children"][:1] if first["type"] != "literal"]
    is_side_by_side = node["type"] in (
        "multi_select_list",
        "multi_select_dict",
        "function_expression",
    )
    return max(sum(inner), 1) if is_side_by_side else math.prod(inner)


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
    rest["offset"] = first.shown + (0 if first.path else window.offset)
    said = [_say(each, window) for each in cuts[:3]] + ["and more"] * (len(cuts) > 3)
    return {"truncated": "; ".join(said), "read_result": rest}


def _path(each: Cut, window: Window) -> str:
    if each.path and isinstance(each.path[0], int):
        each = Cut(
            (each.path[0] + window.offset, *each.path[1:]), each.shown, each.total, each.unit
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
