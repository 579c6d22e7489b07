"""Argument names: legal for every provider, and apart from one another."""

import re
import zlib
from collections import Counter

from apibelt.openapi.model import Parameter

MAX_NAME_LENGTH = 64

_LEGAL = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_ILLEGAL_RUN = re.compile(r"[^a-zA-Z0-9_.-]+")
_SIGNS = {"<=": "lte", ">=": "gte", "!=": "ne", "<": "lt", ">": "gt", "!": "not", "[]": "list"}
_SIGNS |= {"~": "like", "$": "dollar", "@": "at", "=": "eq", "*": "any"}
_WORD_START = re.compile(r"(?<=[_.-])[^_.-]|(?<=[a-z0-9])[A-Z]")


def shorten(name: str, unique: str, limit: int = MAX_NAME_LENGTH) -> str:
    """Keeps whole words from both ends of a long name, and marks it with a digest of `unique`."""
    if len(name) <= limit:
        return name
    room, starts = limit - 8, [found.start() for found in _WORD_START.finditer(name)]
    head = max((start for start in starts if start <= room // 3), default=room // 3)
    earliest = len(name) - room + head
    tail = next((start for start in starts if earliest <= start < earliest + 16), earliest)
    return f"{name[:head].rstrip('_')}_{name[tail:].lstrip('_')}_{mark(unique)}"


def mark(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"[:6]


def name_parameters(parameters: list[Parameter], has_body: bool) -> dict[str, Parameter]:
    named = {parameter.name: parameter for parameter in parameters}
    is_clear = len(named) == len(parameters) and not (has_body and "body" in named)
    if is_clear and all(map(_LEGAL.fullmatch, named)):
        return named
    names = [_clean(parameter.name) for parameter in parameters]
    for rename in (_spell_signs, _add_location, _add_mark):
        uses = Counter([*names, *["body"] * has_body])
        if len(uses) == len(names) + has_body:
            break
        places = Counter(
            (name, each.location) for name, each in zip(names, parameters, strict=True)
        )
        names = [
            rename(name, each, places[name, each.location] == uses[name])
            if uses[name] > 1
            else name
            for name, each in zip(names, parameters, strict=True)
        ]
    pairs = zip(names, parameters, strict=True)
    return {shorten(name, name): parameter for name, parameter in pairs}


def _clean(name: str) -> str:
    pieces = _ILLEGAL_RUN.split(name)
    return "_".join(filter(None, pieces)) or f"argument_{mark(name)}"


def _spell_signs(name: str, parameter: Parameter, in_one_place: bool) -> str:
    signs = re.findall("|".join(map(re.escape, _SIGNS)), parameter.name)
    return "_".join([name, *(_SIGNS[sign] for sign in signs)]) if in_one_place else name


def _add_location(name: str, parameter: Parameter, in_one_place: bool) -> str:
    return name if in_one_place else f"{name}_{parameter.location}"


def _add_mark(name: str, parameter: Parameter, _: bool) -> str:
    if name == parameter.name and name != "body":
        return name
    return f"{name}_{mark(parameter.location + parameter.name)}"
