"""A response's bytes as data."""

import html
import json as std_json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from xml.parsers.expat import ExpatError

from apibelt.core import json
from apibelt.core.json import JsonObject, as_object
from apibelt.core.types import Image
from apibelt.net.media_types import charset_of, essence, kind_of

# The smallest limit among providers is 5 MB, after base64.
MAX_IMAGE_BYTES = 3_700_000

_IMAGE_TYPES = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.DOTALL
)
_UNSEEN = re.compile(
    r"<(script|style|svg|template)\b.*?(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)", re.I | re.S
)
_TAG = re.compile(r"<[!/?a-zA-Z][^<>]*>")
_DECLARATION = re.compile(rb"""<(?:\?xml|meta)\s[^<>]*(?:encoding|charset)=["']?([\w-]+)""", re.I)
_WHOLE_PAGE = re.compile(r"\s*(<!doctype html|<html)", re.IGNORECASE)


@dataclass(slots=True)
class Decoded:
    data: Any
    """Parsed data, text, or bytes."""
    readable: str | None = None
    """What to show the model instead, where the data itself would be of no use to it."""
    images: tuple[Image, ...] = ()
    notes: JsonObject = field(default_factory=dict)


def decode(body: bytes, content_type: str, *, is_error: bool, is_complete: bool) -> Decoded:
    if content_type in ("application/json", "application/json; charset=utf-8"):
        try:
            return Decoded(json.decode(body))
        except json.NOT_JSON:
            pass
    kind = kind_of(content_type) if content_type else "text"
    charset = charset_of(content_type)
    # Vendors put diffs, logs and the like under types of their own.
    may_be_text = charset or essence(content_type).startswith(
        ("application/vnd.", "application/x-")
    )
    if kind == "multipart" or (kind == "binary" and not may_be_text) or _IMAGE_TYPES.match(body):
        return _binary(body, content_type)
    if not charset and (declared := _DECLARATION.search(body, 0, 1024)) and "ml" in content_type:
        charset = charset_of(f"charset={declared[1].decode()}")
    if (charset or "").lower() in ("gb2312", "gbk"):  # servers say these for their superset
        charset = "gb18030"
    text = body.decode(charset or std_json.detect_encoding(body), "replace")
    text = text.removeprefix("\ufeff")
    if "\0" in text or text.count("\ufffd", 0, 1000) > max(min(len(text), 1000) // 3, 2):
        return _binary(body, content_type)
    if kind == "events":
        return Decoded(_events(text, is_complete))
    if kind == "lines":
        lines = text.replace("\x1e", "").split("\n")
        return Decoded(
            [_json_or_text(line) for line in lines[: None if is_complete else -1] if line.strip()]
        )
    if kind == "xml":
        return Decoded(_xml_or_text(text))
    is_html = essence(content_type) == "text/html"
    if (is_html and is_error and "<" in text[:1]) or (
        (is_html or is_error) and _WHOLE_PAGE.match(text)
    ):
        return Decoded(text, _page_text(text))
    if kind != "json":
        # One line of JSON is an API's answer under a wrong label. Several lines are a file's text.
        return Decoded(
            _json_or_text(text) if text[:1] in "{[" and "\n" not in text.strip() else text
        )
    data = _json_or_text(text)
    if data is text and "}\n{" in text:  # JSON Lines labelled as JSON
        return decode(body, "application/jsonl", is_error=is_error, is_complete=is_complete)
    return Decoded(data)


def _binary(body: bytes, content_type: str) -> Decoded:
    found = _IMAGE_TYPES.match(body)
    media_type = f"image/{found.lastgroup}" if found else essence(content_type)[:100]
    is_shown = found and len(body) <= MAX_IMAGE_BYTES
    what = "An image" if found else "Binary data, not shown"
    readable = f"{what} ({media_type or 'unknown type'}, {len(body):,} bytes)."
    return Decoded(body, readable, (Image(media_type, body),) if is_shown else ())


def _json_or_text(text: str) -> Any:
    with suppress(*json.NOT_JSON):
        return json.decode(text)
    try:  # servers write NaN, and cut emoji in half
        return json.well_formed(std_json.loads(text))
    except (ValueError, *json.NOT_JSON):
        return text


def _xml_or_text(text: str) -> Any:
    import xmltodict

    def refuse_prose(_: object, name: str, value: Any) -> tuple[str, Any]:
        """As data, `Do <b>not</b> take` would lose the order of its words."""
        if "#text" in as_object(value) and any(key[0] not in "@#" for key in value):
            raise ValueError
        return name, value

    try:
        return xmltodict.parse(text, postprocessor=refuse_prose)
    except (ExpatError, ValueError):
        return text


def _events(text: str, is_complete: bool) -> list[Any]:
    events = []
    for block in re.sub(r"\r\n?", "\n", text).split("\n\n")[: None if is_complete else -1]:
        fields = [line.partition(":")[::2] for line in block.split("\n")]
        fields = [(name, value.removeprefix(" ")) for name, value in fields]
        if data := [value for name, value in fields if name == "data"]:
            about = {name: value for name, value in fields if name in ("event", "id")}
            events.append(about | {"data": _json_or_text("\n".join(data))})
    return events


def _page_text(page: str) -> str:
    """By patterns, since the standard library's parser takes minutes on some broken pages."""
    text = html.unescape(_TAG.sub(" ", _UNSEEN.sub(" ", page)))
    return " ".join(text.split()) or "An HTML page without text."
