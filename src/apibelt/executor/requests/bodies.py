"""Writes a request's body in its media type."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from apibelt.core import json
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject, scalar_text
from apibelt.core.types import File
from apibelt.executor.requests import styles
from apibelt.executor.requests.xml import to_xml
from apibelt.net.media_types import charset_of, essence, kind_of
from apibelt.net.models import Upload, checked_header
from apibelt.openapi.model import Body, Style
from apibelt.openapi.schemas.navigate import Shape

# A part's name, file name, content type and content.
Part = tuple[str, str | None, str | None, bytes | Path]

_OCTETS = "application/octet-stream"
_JSON_FIELD = Style(media_type="application/json")
_FIRST_BOUNDARY = re.compile(r"^--([\w'()+,./:=?-]{1,70})\s*$", re.MULTILINE | re.ASCII)


def encode_body(value: Any, body: Body, shape: Shape) -> tuple[bytes | Upload, str]:
    """The content and its Content-Type."""
    if body.kind == "json":
        return json.encode(value), body.media_type
    if isinstance(value, File):
        given = _checked_type(value.content_type) if body.kind == "binary" else ""
        is_offered = given and any(fnmatchcase(essence(given), each) for each in body.offered_types)
        return _joined([value.content]), given if is_offered else body.media_type
    if body.kind == "binary":
        raise Refusal("Nothing was sent: body must be a file.")
    if body.kind == "multipart":
        return _multipart(_fields(value), body, shape)
    if isinstance(value, str):
        text = value
    elif body.kind == "form":
        text = "&".join(map("=".join, form_pairs(_fields(value), body.styles)))
    elif body.kind == "lines":
        start = "\x1e" if "json-seq" in body.media_type else ""
        items = value if isinstance(value, list) else [value]
        text = "".join(f"{start}{json.dumps(item)}\n" for item in items)
    elif body.kind == "xml":
        text = to_xml(value, shape, charset_of(body.media_type) or "utf-8")
    else:
        text = scalar_text(value)
    charset = charset_of(body.media_type)
    label = "; charset=utf-8" if not charset and body.media_type.startswith("text/") else ""
    if body.media_type.startswith("multipart/") and "boundary=" not in body.media_type:
        if not (boundary := _FIRST_BOUNDARY.search(text)):
            raise Refusal("Nothing was sent: each part of body must start with a --boundary line.")
        label = f'; boundary="{boundary[1]}"'
    try:
        return text.encode(charset or "utf-8"), body.media_type + label
    except (UnicodeError, LookupError):
        raise Refusal(f"Nothing was sent: this API takes only {charset} characters.") from None


def form_pairs(fields: JsonObject, declared: dict[str, Style]) -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        # Without a declared encoding, an object goes as JSON and a list repeats its name.
        default = _JSON_FIELD if isinstance(value, dict) else Style()
        if value is not None:
            yield from styles.query_pairs(name, value, declared.get(name, default))


def _fields(value: Any) -> JsonObject:
    if not isinstance(value, dict):
        raise Refusal("Nothing was sent: body must be an object of form fields.")
    return value


def _joined(pieces: list[Any]) -> bytes | Upload:
    return Upload(pieces) if any(isinstance(each, Path) for each in pieces) else b"".join(pieces)


def _multipart(fields: JsonObject, body: Body, shape: Shape) -> tuple[bytes | Upload, str]:
    boundary = os.urandom(16).hex()
    pieces = []
    for name, value in fields.items():
        for part_name, filename, content_type, content in _parts(name, value, body, shape):
            head = f'--{boundary}\r\nContent-Disposition: form-data; name="{_quoted(part_name)}"'
            head += f'; filename="{_quoted(filename)}"' if filename else ""
            head += f"\r\nContent-Type: {_checked_type(content_type)}" if content_type else ""
            pieces += [head.encode(), b"\r\n\r\n", content, b"\r\n"]
    media_type = re.sub(r";\s*boundary=[^;]*", "", body.media_type)
    return _joined([*pieces, f"--{boundary}--\r\n".encode()]), f"{media_type}; boundary={boundary}"


def _parts(name: str, value: Any, body: Body, shape: Shape) -> Iterator[Part]:
    style, field = body.styles.get(name), shape.field(name)
    declared = style.media_type if style and "*" not in (style.media_type or "") else None
    items = value if isinstance(value, list) else [value]
    is_file = name in body.files or any(isinstance(item, File) for item in items)
    if style and not style.media_type and not is_file:
        fields = [] if value is None else styles.form_fields(name, value, style)
        yield from ((key, None, None, text.encode()) for key, text in fields)
        return
    if kind_of(declared or "") == "json" and not is_file:
        items = [value]
    elif isinstance(value, list) and not is_file:
        styles.refuse_empty_lists(name, items)
    for item in items:
        if isinstance(item, File):
            filename = item.filename or name
            own = item.content_type if item.content_type != _OCTETS else ""
            content_type = own or declared or item.content_type or _guess_type(filename)
            yield name, filename, content_type, item.content
        elif isinstance(item, dict) and kind_of(declared or "") == "xml":
            yield name, None, declared, to_xml(item, field, "utf-8", name).encode()
        elif isinstance(item, dict | list):
            yield name, None, declared or "application/json", json.encode(item)
        elif item is not None:
            yield name, None, declared, scalar_text(item).encode()


def _guess_type(filename: str) -> str:
    import mimetypes

    return mimetypes.guess_type(filename)[0] or _OCTETS


def _checked_type(content_type: str) -> str:
    return checked_header("content_type", content_type)


def _quoted(text: str) -> str:
    """As browsers write names in a multipart form."""
    escaped = re.sub(r'["\x00-\x1f]', lambda found: f"%{ord(found[0]):02X}", text)
    return escaped.replace("\\", "\\\\")
