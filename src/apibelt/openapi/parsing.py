"""Bytes to data, for JSON and YAML alike, whatever the file's name or content type claims."""

import codecs
import re
from typing import Any

import msgspec

from apibelt.core import jsontext
from apibelt.core.errors import Error

MAX_DOCUMENT_BYTES = 100_000_000

_JSON_START = re.compile(rb'\s*(?:\{\s*["}]|\[)')
_LAZY_FROM_BYTES = 1_000_000
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def parse(data: bytes, *, lazily: bool = False) -> Any:
    """The data in a JSON or YAML text.

    With `lazily`, the components of a large JSON document stay `msgspec.Raw` until `member` is
    asked for them. Most are response schemas and examples that no tool ever needs.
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
        return jsontext.decode(data)
    except jsontext.NOT_JSON as error:
        raise Error(_explain(error, data)) from None


def check_size(size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise Error(f"it is larger than the limit of {MAX_DOCUMENT_BYTES // 10**6} MB")


def member(container: Any, key: str | int) -> Any:
    """`container[key]`, decoded now if `parse` put that off."""
    value = container[key]
    if type(value) is msgspec.Raw:
        try:
            value = jsontext.decode(value)
        except jsontext.NOT_JSON:  # well-formed, so a number out of range or endless nesting
            value = {}
        container[key] = value
    return value


def _parse_in_pieces(data: bytes) -> dict[str, Any]:
    """Many small decodes also let other threads, such as an event loop's, run in between."""
    root: dict[str, Any] = _split(data)
    for key, raw in root.items():
        if key == "paths":
            root[key] = {path: jsontext.decode(item) for path, item in _members(raw).items()}
        elif key == "components":
            root[key] = {kind: _members(section) for kind, section in _members(raw).items()}
        elif key == "definitions":
            root[key] = _members(raw)
        elif key not in ("webhooks", "x-webhooks"):
            root[key] = jsontext.decode(raw)
    return root


def _members(raw: msgspec.Raw) -> dict[str, msgspec.Raw]:
    return _split(raw) if memoryview(raw)[0] == ord("{") else {}


def _explain(error: BaseException, data: bytes) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, UnicodeError) or "UTF-8" in str(error):
        return "it is not UTF-8 text; save it as UTF-8"
    if position := re.search(r" \(byte (\d+)\)", str(error)):
        line = data.count(b"\n", 0, int(position[1])) + 1
        return str(error).replace(position[0], f" on line {line}")
    return f"JSON is malformed: {error}"
