"""Writes a request's body in its media type."""

import base64
import binascii
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from apibelt.core import json
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject, scalar_text
from apibelt.executor.requests import styles
from apibelt.executor.requests.xml import to_xml
from apibelt.net.media_types import charset_of, essence, kind_of
from apibelt.net.models import checked_header
from apibelt.openapi.bodies import FILE
from apibelt.openapi.model import Body, Style
from apibelt.openapi.schemas.reader import Schemas

# A part's name, file name, content type and content.
Part = tuple[str, str | None, str | None, bytes]

_OCTETS = "application/octet-stream"
_JSON_FIELD = Style(media_type="application/json")


def encode_body(value: Any, body: Body, schemas: Schemas) -> tuple[bytes, str]:
    """The bytes and their Content-Type."""
    if body.kind == "json":
        return json.encode(value), body.media_type
    if body.kind == "binary":
        given = _checked_type(value.get("content_type") or "")
        is_offered = given and any(fnmatchcase(essence(given), each) for each in body.offered_types)
        return _file_content("body", value), given if is_offered else body.media_type
    if body.kind == "multipart":
        return _multipart(_fields(value), body, schemas)
    if isinstance(value, str):
        text = value
    elif body.kind == "form":
        text = "&".join(map("=".join, form_pairs(_fields(value), body.styles)))
    elif body.kind == "lines":
        start = "\x1e" if "json-seq" in body.media_type else ""
        items = value if isinstance(value, list) else [value]
        text = "".join(f"{start}{json.dumps(item)}\n" for item in items)
    elif body.kind == "xml":
        text = to_xml(value, body.schema, schemas, charset_of(body.media_type) or "utf-8")
    else:
        text = scalar_text(value)
    charset = charset_of(body.media_type)
    label = "; charset=utf-8" if not charset and body.media_type.startswith("text/") else ""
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


def _multipart(fields: JsonObject, body: Body, schemas: Schemas) -> tuple[bytes, str]:
    boundary = os.urandom(16).hex()
    pieces = []
    for name, value in fields.items():
        for part_name, filename, content_type, content in _parts(name, value, body, schemas):
            head = f'--{boundary}\r\nContent-Disposition: form-data; name="{_quoted(part_name)}"'
            head += f'; filename="{_quoted(filename)}"' if filename else ""
            head += f"\r\nContent-Type: {_checked_type(content_type)}" if content_type else ""
            pieces += [head.encode(), b"\r\n\r\n", content, b"\r\n"]
    media_type = re.sub(r";\s*boundary=[^;]*", "", body.media_type)
    return b"".join([*pieces, f"--{boundary}--\r\n".encode()]), f"{media_type}; boundary={boundary}"


def _parts(name: str, value: Any, body: Body, schemas: Schemas) -> Iterator[Part]:
    node = schemas.read(body.schema).get("properties", {}).get(name)
    is_described = not schemas.read(node).keys().isdisjoint(("properties", "anyOf"))
    style = body.styles.get(name)
    declared = style.media_type if style and "*" not in (style.media_type or "") else None
    is_file = name in body.files or (node is None and "*" in body.files)
    if style and not style.media_type and not is_file:
        fields = [] if value is None else styles.form_fields(name, value, style)
        yield from ((key, None, None, text.encode()) for key, text in fields)
        return
    is_json = kind_of(declared or "") == "json" and not is_file
    for item in value if isinstance(value, list) and not is_json else [value]:
        if isinstance(item, dict) and (is_file or (not is_described and _looks_like_file(item))):
            filename = item.get("filename") or name
            content_type = item.get("content_type") or declared or _guess_type(filename)
            yield name, filename, content_type, _file_content(name, item)
        elif isinstance(item, dict) and kind_of(declared or "") == "xml":
            yield name, None, declared, to_xml(item, node, schemas, "utf-8", name).encode()
        elif isinstance(item, dict | list):
            yield name, None, declared or "application/json", json.encode(item)
        elif item is not None:
            yield name, None, declared, scalar_text(item).encode()


def _looks_like_file(value: JsonObject) -> bool:
    """For forms whose document does not say which fields are files."""
    is_shaped = value.keys() <= FILE["properties"].keys() and len(value.keys() & {"text", "base64"})
    return (
        bool(is_shaped)
        and all(type(each) is str for each in value.values())
        and "filename" in value
    )


def _file_content(name: str, file: JsonObject) -> bytes:
    text, encoded = file.get("text"), file.get("base64")
    if (text is None and encoded is None) or (text and encoded):
        raise Refusal(f"Nothing was sent: give the content of {name} as either text or base64.")
    if not encoded:
        return str(text or "").encode()
    digits = "".join(encoded.rpartition(";base64,")[2].split()).rstrip("=")
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), b"-_", validate=True)
    except (binascii.Error, ValueError):
        raise Refusal(f"Nothing was sent: {name}.base64 is not valid base64.") from None


def _guess_type(filename: str) -> str:
    import mimetypes

    return mimetypes.guess_type(filename)[0] or _OCTETS


def _checked_type(content_type: str) -> str:
    return checked_header("content_type", content_type)


def _quoted(text: str) -> str:
    """As browsers write names in a multipart form."""
    return re.sub(r'["\x00-\x1f]', lambda found: f"%{ord(found[0]):02X}", text).replace(
        "\\", "\\\\"
    )
