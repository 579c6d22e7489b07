"""Reduces bulky rows to their telling fields, so that a truncated list can show every row."""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

from apibelt.core import json
from apibelt.core.json import JsonObject
from apibelt.core.text import clip

_TEXT_CHARS = 80
_LIST_ITEMS = 5
_LEAST_FIELDS = 4
_MAX_FIELDS = 200
# What an object is known by, best first.
_NAMES = ("login", "name", "username", "title", "displayname", "label", "slug", "key", "id")
_IDENTIFYING = {*_NAMES, "number", "uuid", "sha", "summary", "subject", "path", "state", "status"}
_LINK = re.compile(r"https?://\S*")


@dataclass(frozen=True, slots=True)
class Overview:
    """Rows in short form."""

    rows: list[JsonObject]
    left_out: list[str]
    """The fields that hold something, but are not shown."""


def overview_of(rows: list[JsonObject], budget: int) -> Overview:
    """As many fields as fit `budget`, but never fewer than it takes to tell the rows apart."""
    short = [_fields(row, 0) for row in rows]
    columns: dict[str, list[bytes]] = {}
    for row in short:
        for name, value in row.items():
            columns.setdefault(name, []).append(json.encode(value))
    sizes = {
        name: sum(map(len, each)) + len(each) * (len(name) + 4) for name, each in columns.items()
    }
    ranks = {name: _rank(name, values, len(rows)) for name, values in columns.items()}
    kept: set[str] = set()
    least = 0 if list(ranks.values()).count(0) > 1 else _LEAST_FIELDS
    for name in sorted(columns, key=lambda name: (ranks[name], sizes[name])):
        if sizes[name] <= budget or ranks[name] == 0 or len(kept) < least:
            kept.add(name)
            budget -= sizes[name]
    held = (name for row in rows for name, value in row.items() if not _is_empty(value))
    return Overview(
        [{name: row[name] for name in row if name in kept} for row in short],
        [name for name in dict.fromkeys(held) if name not in kept],
    )


def _rank(name: str, values: list[bytes], row_count: int) -> int:
    """Names come first, then related objects, then what varies, and links last."""
    if _plain(name) in _IDENTIFYING:
        return 0
    if values[0].startswith((b'"http://', b'"https://')):
        return 4
    if values[0].startswith((b"{", b"[")):
        return 1
    return 3 if len(values) == row_count and len(set(values)) == 1 else 2


def _fields(row: JsonObject, depth: int) -> JsonObject:
    short = ((name, _short(row[name], depth)) for name in islice(row, _MAX_FIELDS))
    return {name: value for name, value in short if not _is_empty(value)}


def _short(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        if _LINK.fullmatch(value):  # A part of a link is of no use, and so is a template.
            return None if "{" in value or depth or len(value) > 4 * _TEXT_CHARS else value
        return clip(value, _TEXT_CHARS)
    if not isinstance(value, list | dict):
        return value
    if depth > 2:
        return None
    if isinstance(value, list):
        items = [_short(item, depth + 1) for item in value[:_LIST_ITEMS]]
        more = [f"… {len(value) - _LIST_ITEMS:,} more"] if len(value) > _LIST_ITEMS else []
        return None if all(map(_is_empty, items)) else items + more
    by_plain = {
        _plain(key): key for key in value if isinstance(value[key], str | int) and value[key] != ""
    }
    if name := next((by_plain[each] for each in _NAMES if each in by_plain), None):
        return {name: _short(value[name], depth + 1)}
    fields = _fields(value, depth + 1)
    best = sorted(fields, key=lambda key: _plain(key) not in _IDENTIFYING)[:_LEAST_FIELDS]
    return {key: fields[key] for key in best}


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)
