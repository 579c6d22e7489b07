"""Compact JSON with readable non-ASCII text and exact integers."""

import json
from typing import Any

import msgspec

JsonObject = dict[str, Any]

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode

# What `decode` raises for text that is not JSON, is not UTF-8, or nests without end.
NOT_JSON = (msgspec.DecodeError, UnicodeError, RecursionError)


def dumps(value: object) -> str:
    return encode(value).decode()


def copy(value: object) -> Any:
    """A deep copy as plain JSON data that shares no node with the original or with itself."""
    return decode(encode(value))


def well_formed(value: Any) -> Any:
    """Plain data with `?` for each half of a character, and `NaN` as text."""
    text = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    return json.loads(text, parse_constant=str)


def as_object(value: object) -> JsonObject:
    """`value` if it is an object, else an empty one: real documents put anything anywhere."""
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def scalar_text(value: object) -> str:
    """A value as it is written in a URL, header or form."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "" if value is None else dumps(value)


def get_at(data: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        data = as_object(data).get(key)
    return data


def set_at(data: JsonObject, path: tuple[str, ...], value: Any) -> None:
    """Makes the objects on the way as needed, and goes into every item of a list on the way."""
    key, *rest = path
    if not rest:
        data[key] = value
        return
    if not isinstance(data.get(key), dict | list):
        data[key] = {}
    for holder in data[key] if isinstance(data[key], list) else [data[key]]:
        if isinstance(holder, dict):
            set_at(holder, tuple(rest), value)
