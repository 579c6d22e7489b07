"""Cuts data down to a number of characters, keeping it well-formed and noting what went."""

import re
from dataclasses import dataclass
from typing import Any

from apibelt.core import json

Path = tuple[str | int, ...]

_MAX_DEPTH = 30
# Below this, a share of the budget shows too little of a value to be of use.
_LEAST_SHARE = 40


@dataclass(slots=True)
class Cut:
    path: Path
    shown: int
    total: int
    unit: str

    @property
    def select(self) -> str:
        """The path as JMESPath."""
        steps = (
            f"[{step}]" if isinstance(step, int) else f".{_quoted(step)}" for step in self.path
        )
        return "".join(steps).removeprefix(".")


def cut(value: Any, budget: int) -> tuple[Any, list[Cut]]:
    """The start of `value` that fits `budget` characters as JSON. Outer cuts are listed first."""
    cuts: list[Cut] = []
    kept = _fit(value, max(budget, 4), (), cuts)
    return kept, sorted(cuts, key=lambda each: (len(each.path), each.shown - each.total))


def _fit(value: Any, budget: int, path: Path, cuts: list[Cut]) -> Any:
    if _size(value, budget) <= budget:
        return value
    if not value:
        return value
    if isinstance(value, list | dict) and len(path) >= _MAX_DEPTH:
        cuts.append(Cut(path, 0, len(value), "items" if isinstance(value, list) else "keys"))
        return type(value)()
    if isinstance(value, list):
        return _fit_list(value, budget, path, cuts)
    if isinstance(value, dict):
        return _fit_object(value, budget, path, cuts)
    text = value if isinstance(value, str) else json.dumps(value)
    kept = text[: max(budget - 2, 0)]
    while kept and (excess := len(json.dumps(kept)) - budget) > 0:
        kept = kept[: -max(excess // 6, 1)]  # an escape takes up to six characters
    cuts.append(Cut(path, len(kept), len(text), "characters"))
    return kept


def _fit_list(items: list[Any], budget: int, path: Path, cuts: list[Cut]) -> list[Any]:
    kept, left = [], budget - 1
    for item in items:
        left -= _size(item, left) + 1
        if left < 0:
            break
        kept.append(item)
    if not kept:
        kept.append(_fit(items[0], budget - 2, (*path, 0), cuts))
    if len(kept) < len(items):
        cuts.append(Cut(path, len(kept), len(items), "items"))
    return kept


def _fit_object(fields: dict[str, Any], budget: int, path: Path, cuts: list[Cut]) -> dict[str, Any]:
    """Small fields stay whole, and the large ones share what is left."""
    is_table = len(fields) > 100  # then whole entries serve better than scraps of each
    sizes: dict[str, int] = {}
    left, promised = budget - 1, 0
    for key, value in fields.items():
        size, label = _size(value, budget), len(json.dumps(key)) + 2
        promise = size if is_table and size < budget // 4 else min(size, _LEAST_SHARE)
        if sizes and left - label - promised - promise < 0:
            cuts.append(Cut(path, len(sizes), len(fields), "keys"))
            break
        sizes[key], left = size, left - label
        promised += promise
    kept = {}
    for place, key in enumerate(sorted(sizes, key=sizes.__getitem__)):
        kept[key] = _fit(fields[key], left // (len(sizes) - place), (*path, key), cuts)
        left -= _size(kept[key], budget)
    return {key: kept[key] for key in sizes}


def _size(value: Any, enough: int) -> int:
    """Characters as JSON: exact up to `enough`, and beyond that only known to be more."""
    if isinstance(value, str | list | dict) and len(value) > enough:
        return len(value)
    encoded = json.encode(value)
    return len(encoded) if len(encoded) > 4 * enough else len(encoded.decode())


def _quoted(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key) else json.dumps(key)
