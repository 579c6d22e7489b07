"""Writes one value into a path, query, header or cookie, as its style prescribes."""

import json as std_json
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote, unquote

from apibelt.core import json
from apibelt.core.errors import Refusal
from apibelt.core.json import scalar_text
from apibelt.net.media_types import kind_of
from apibelt.net.models import checked_header
from apibelt.net.urls import escape
from apibelt.openapi.model import Style

Escape = Callable[[str], str]

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_DOT_SEGMENT = re.compile(r"(?:^|[/\\])\.\.?(?:$|[/\\;])")
_NOT_ASCII = re.compile(r"[^ -~]+")
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


def path_value(name: str, value: Any, style: Style) -> str:
    is_plain = type(value) is int or (type(value) is str and value.isalnum())
    if is_plain and style.name == "simple" and not style.media_type:
        return escape(str(value))

    def escape_piece(text: str) -> str:
        plain = unquote(text) if style.keeps_escapes else text
        if not plain.strip("/" * style.allow_reserved) or _DOT_SEGMENT.search(plain):
            raise Refusal(
                f'Nothing was sent: {name} cannot be empty or have "." or ".." as a part.'
            )
        if style.keeps_escapes:
            return quote(_STRAY_PERCENT.sub("%25", text), safe="%/:@!$&'()*+,;=")
        return quote(text, safe="/:@!$&'()*+,;=") if style.allow_reserved else escape(text)

    value = _as_document(value, style)
    parts = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    )
    if parts is None or all(each is None for each in parts):
        value = escape_piece(scalar_text(value) if parts is None else "")
        return {"label": ".", "matrix": f";{escape(name)}="}.get(style.name, "") + str(value)
    if style.name == "matrix":
        return "".join(f";{key}={text}" for key, text in _pairs(name, value, style, escape_piece))
    if style.name == "label":
        return "." + _joined(value, style, escape_piece, "." if style.explode else ",")
    return _joined(value, style, escape_piece, _escaped_delimiter(style))


def query_pairs(name: str, value: Any, style: Style) -> list[tuple[str, str]]:
    """Names and values, both percent-encoded."""
    escape_value = _escape_keeping_reserved if style.allow_reserved else escape
    return _pairs(name, _as_document(value, style), style, escape_value)


def form_fields(name: str, value: Any, style: Style) -> list[tuple[str, str]]:
    """Names and values as they are, for a multipart form."""
    return _pairs(name, value, style, str, str)


def header_value(name: str, value: Any, style: Style) -> str:
    delimiter = _DELIMITERS.get(style.name, ",")
    return checked_header(
        name, _joined(_as_document(value, style, ascii=True), style, str, delimiter)
    )


def cookie_pairs(name: str, value: Any, style: Style) -> list[tuple[str, str]]:
    if style.name != "cookie":
        # Many servers never decode cookies, so what a cookie may hold is left alone.
        return _pairs(
            name, _as_document(value, style), style, lambda text: quote(text, safe="=/:@")
        )
    pairs = _pairs(name, _as_document(value, style), style, str, str)
    if any(";" in checked_header(name, key + text) or "=" in key for key, text in pairs):
        raise Refusal(f"Nothing was sent: the cookie {name} cannot hold a semicolon.")
    return pairs


def empty_list(name: str) -> Refusal:
    """Sending nothing in its place would turn a filter that matches nothing into no filter."""
    return Refusal(
        f"Nothing was sent: {name} is an empty list, which a query or form cannot carry. "
        f"Give it an item, or leave {name} out if you mean to set no {name} at all."
    )


def _escaped_delimiter(style: Style) -> str:
    return escape(_DELIMITERS[style.name]) if style.name in _DELIMITERS else ","


def _pairs(
    name: str, value: Any, style: Style, escape_value: Escape, escape_name: Escape = escape
) -> list[tuple[str, str]]:
    if not isinstance(value, list | dict):
        return [(escape_name(name), escape_value(scalar_text(value)))]
    named = value.items() if isinstance(value, dict) else [(name, value)]
    for key, items in named if style.name != "deepObject" else ():
        if isinstance(items, list) and all(item is None for item in items):
            raise empty_list(key)
    if style.name == "deepObject":
        found = list(_bracketed(name, value))
    elif not style.explode:
        delimiter = (
            _escaped_delimiter(style) if escape_name is escape else _DELIMITERS.get(style.name, ",")
        )
        return (
            [(escape_name(name), _joined(value, style, escape_value, delimiter))] if value else []
        )
    else:
        found = [
            (key, item)
            for key, part in named
            for item in (part if isinstance(part, list) else [part])
            if item is not None
        ]
    return [(escape_name(key), escape_value(scalar_text(item))) for key, item in found]


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """`items[0][price]`. An empty list or object is an empty value, which clears it."""
    if not isinstance(value, list | dict) or not value:
        yield name, None if value in ([], {}) else value
        return
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _bracketed(f"{name}[{key}]", part)


def _joined(value: Any, style: Style, escape_value: Escape, delimiter: str) -> str:
    if isinstance(value, dict):
        glue = "=" if style.explode else delimiter
        return delimiter.join(
            escape_value(key) + glue + escape_value(scalar_text(part))
            for key, part in value.items()
            if part is not None
        )
    items = value if isinstance(value, list) else [value]
    inner = _DELIMITERS.get(style.inner, ",")
    inner = inner if inner == "," else escape_value(inner)
    return delimiter.join(
        _joined(item, Style(explode=False), escape_value, inner)
        if isinstance(item, list)
        else escape_value(scalar_text(item))
        for item in items
        if item is not None
    )


def _as_document(value: Any, style: Style, *, ascii: bool = False) -> Any:
    """A parameter with `content` is one piece of text in that media type."""
    if style.media_type is None:
        return value
    if kind_of(style.media_type) != "json":
        return value if isinstance(value, list) else scalar_text(value)
    text = json.dumps(value)
    return _NOT_ASCII.sub(lambda found: std_json.dumps(found[0])[1:-1], text) if ascii else text


def _escape_keeping_reserved(text: str) -> str:
    # `&`, `+`, `#` and brackets would change the query's meaning or be illegal in it.
    return quote(_STRAY_PERCENT.sub("%25", text), safe="%:/?@!$'()*,;=")
