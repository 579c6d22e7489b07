"""Bytes to data, for JSON and YAML alike, whatever the file's name or content type claims."""

import codecs
import re
from collections import deque
from typing import Any

import msgspec

from apibelt.core import json
from apibelt.core.errors import Error
from apibelt.core.json import as_object

MAX_DOCUMENT_BYTES = 100_000_000
METHODS = frozenset({"get", "put", "post", "delete", "options", "head", "patch", "trace", "query"})

_JSON_START = re.compile(rb'\s*(?:\{\s*["}/]|\[|/[/*])')
_BOOLEAN_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}
_LAZY_FROM_BYTES = 200_000
_BULKY = frozenset({"parameters", "requestBody", "responses"})
# The largest double, rounded up, is a common `maximum`. By default it would be refused.
_decode = msgspec.json.Decoder(float_hook=float).decode
_split_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_NoObject = list[Any] | str | int | float | bool | None
_split_three_deep = msgspec.json.Decoder(
    dict[str, dict[str, dict[str, msgspec.Raw] | _NoObject] | _NoObject]
).decode


def parse(data: bytes, *, lazily: bool = False) -> Any:
    """The data in a JSON or YAML text.

    With `lazily`, the components of a large JSON document, and its operations' inputs and
    responses, stay `msgspec.Raw` until asked for. Most are repeats, or of no use to a tool, and
    the garbage collector would go over all of them again and again.
    """
    check_size(len(data))
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        if data[:100].lstrip().startswith(b"<"):
            raise Error("it is HTML or XML, not JSON or YAML")
        if not _JSON_START.match(data):
            from apibelt.openapi import yaml12

            return yaml12.parse(data)
        data = data.replace(b"\t", b" ")  # JSON forbids the tabs people type inside strings
        if lazily and len(data) > _LAZY_FROM_BYTES:
            return _parse_in_pieces(data)
        return _decode(data)
    except json.NOT_JSON as error:
        raise Error(_explain(error, data)) from None


def check_size(size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise Error(f"it is larger than the limit of {MAX_DOCUMENT_BYTES // 10**6} MB")


def as_bool(value: object) -> bool | None:
    """A boolean field as people write it (`yes`, `off`, `"true"`, `1`), or None if it is none.

    The words are those that pydantic takes, so they mean the same in rules and config files.
    """
    if value is None or type(value) is bool:
        return value
    return _BOOLEAN_WORDS.get(str(value).lower()) if type(value) in (str, int) else None


def decoded(value: Any) -> Any:
    """`value`, decoded now if `parse` put that off."""
    if type(value) is not msgspec.Raw:
        return value
    try:
        return _decode(value)
    except json.NOT_JSON:  # well-formed, so an integer or a nesting without end
        return {}


def member(container: Any, key: str) -> Any:
    """`container[key]` decoded, and kept so."""
    value = container[key]
    if type(value) is msgspec.Raw:
        value = container[key] = decoded(value)
    return value


def elements(value: Any) -> Any:
    """Like `decoded`, but the elements of a list stay as they are."""
    is_put_off = type(value) is msgspec.Raw and memoryview(value)[0] == ord("[")
    return _split_list(value) if is_put_off else decoded(value)


def _parse_in_pieces(data: bytes) -> dict[str, Any]:
    if not data.isascii():  # what is put off must not turn out to be unreadable later
        chunks = (data[start : start + 65536] for start in range(0, len(data), 65536))
        deque(codecs.iterdecode(chunks, "utf-8"), maxlen=0)
    root: dict[str, Any] = _split_three_deep(data)
    for key, section in root.items():
        if key == "paths":
            for item in as_object(section).values():
                _decode_but_bulk(as_object(item))
        elif key == "definitions":
            root[key] = {name: _joined(node) for name, node in as_object(section).items()}
        elif key in ("webhooks", "x-webhooks"):
            root[key] = _joined(section)
        elif key != "components":
            root[key] = _decode(_joined(section))
    return root


def _joined(pieces: Any) -> msgspec.Raw:
    return msgspec.Raw(json.encode(pieces))


def _decode_but_bulk(node: dict[str, Any], *, is_operation: bool = False) -> dict[str, Any]:
    """For a path item, and the operations in it."""
    for key, raw in node.items():
        if key in METHODS and not is_operation and memoryview(raw)[0] == ord("{"):
            node[key] = _decode_but_bulk(_split(raw), is_operation=True)
        elif key not in _BULKY:
            node[key] = _decode(raw)
    return node


def _explain(error: BaseException, data: bytes) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, UnicodeError) or "UTF-8" in str(error):
        return "it is not UTF-8 text; save it as UTF-8"
    if position := re.search(r" \(byte (\d+)\)", str(error)):
        line = data.count(b"\n", 0, int(position[1])) + 1
        return str(error).replace(position[0], f" on line {line}")
    return f"JSON is malformed: {error}"
