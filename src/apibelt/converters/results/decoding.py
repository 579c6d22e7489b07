"""A response's bytes as data."""

import json
import re
from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import Any
from xml.parsers.expat import ExpatError

from apibelt.core import jsontext
from apibelt.core.calls import Image
from apibelt.core.jsontext import JsonObject
from apibelt.core.media import charset_of, essence, kind_of

# The smallest limit among providers is 5 MB, after base64.
MAX_IMAGE_BYTES = 3_700_000

_IMAGE_TYPES = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.DOTALL
)
_WHOLE_PAGE = re.compile(r"\s*(<!doctype html|<html)", re.IGNORECASE)


@dataclass(slots=True)
class Reading:
    data: Any
    """Parsed data, text, or bytes."""
    readable: str | None = None
    """What to show the model instead, where the data itself would be of no use to it."""
    images: tuple[Image, ...] = ()
    notes: JsonObject = field(default_factory=dict)


def decode(body: bytes, content_type: str, *, is_error: bool, is_whole: bool) -> Reading:
    if content_type == "application/json":
        try:
            return Reading(jsontext.decode(body))
        except jsontext.NOT_JSON:
            pass
    kind = kind_of(content_type) if content_type else "text"
    if kind in ("binary", "multipart") or _IMAGE_TYPES.match(body):
        return _binary(body, content_type)
    text = body.decode(charset_of(content_type) or json.detect_encoding(body), "replace")
    text = text.removeprefix("\ufeff")
    if "\0" in text or text.count("\ufffd", 0, 1000) > max(min(len(text), 1000) // 3, 2):
        return _binary(body, content_type)
    if kind == "events":
        return Reading(_events(text, is_whole))
    if kind == "lines":
        lines = text.replace("\x1e", "").split("\n")
        return Reading(
            [_json_or_text(line) for line in lines[: None if is_whole else -1] if line.strip()]
        )
    if kind == "xml":
        return Reading(_xml_or_text(text))
    is_html = essence(content_type) == "text/html"
    if (is_html and is_error and "<" in text[:1]) or (
        (is_html or is_error) and _WHOLE_PAGE.match(text)
    ):
        return Reading(text, _PageText.of(text))
    data = _json_or_text(text) if kind == "json" or text[:1] in "{[" else text
    if data is text and kind == "json" and "}\n{" in text:  # JSON Lines labelled as JSON
        return decode(body, "application/jsonl", is_error=is_error, is_whole=is_whole)
    return Reading(data)


def _binary(body: bytes, content_type: str) -> Reading:
    found = _IMAGE_TYPES.match(body)
    media_type = f"image/{found.lastgroup}" if found else essence(content_type)[:100]
    is_shown = found and len(body) <= MAX_IMAGE_BYTES
    what = "An image" if found else "Binary data, not shown"
    readable = f"{what} ({media_type or 'unknown type'}, {len(body):,} bytes)."
    return Reading(body, readable, (Image(media_type, body),) if is_shown else ())


def _json_or_text(text: str) -> Any:
    try:
        return jsontext.decode(text)
    except jsontext.NOT_JSON:
        return text


def _xml_or_text(text: str) -> Any:
    import xmltodict

    try:
        return xmltodict.parse(text)
    except (ExpatError, ValueError):
        return text


def _events(text: str, is_whole: bool) -> list[Any]:
    events = []
    for block in re.sub(r"\r\n?", "\n", text).split("\n\n")[: None if is_whole else -1]:
        fields: dict[str, Any] = {}
        for line in block.split("\n"):
            name, _, value = line.partition(":")
            if name in ("event", "id", "data"):
                earlier = f"{fields[name]}\n" if name == "data" and name in fields else ""
                fields[name] = earlier + value.removeprefix(" ")
        if "data" in fields:
            events.append(fields | {"data": _json_or_text(fields["data"])})
    return events


class _PageText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._hidden_by: str | None = None

    @classmethod
    def of(cls, page: str) -> str:
        parser = cls()
        parser.feed(page[:2_000_000])
        parser.close()
        return " ".join(" ".join(parser._pieces).split()) or "An HTML page without text."

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in ("script", "style", "svg", "template") and not self._hidden_by:
            self._hidden_by = tag

    def handle_endtag(self, tag: str) -> None:
        if tag == self._hidden_by:
            self._hidden_by = None

    def handle_data(self, data: str) -> None:
        if not self._hidden_by:
            self._pieces.append(data)
