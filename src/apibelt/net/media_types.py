"""What a media type says about the bytes it labels."""

import re
from typing import Literal

Kind = Literal["json", "form", "multipart", "lines", "events", "text", "xml", "binary"]

_TEXT_SUBTYPES = ("yaml", "javascript", "graphql", "sql", "toml", "csv", "markdown", "jwt")


def essence(media_type: str) -> str:
    """`Application/JSON; charset=utf-8` becomes `application/json`."""
    return media_type.partition(";")[0].strip().lower()


def kind_of(media_type: str) -> Kind:
    name = essence(media_type)
    if name.endswith(("ndjson", "jsonl", "jsonlines", "json-lines", "json-seq", "stream+json")):
        return "lines"
    if name.endswith("json") or "/x-amz-json" in name:
        return "json"
    if name == "application/x-www-form-urlencoded":
        return "form"
    if name.startswith("multipart/"):
        return "multipart"
    if name == "text/event-stream":
        return "events"
    if name.endswith(("/xml", "+xml")):
        return "xml"
    if name.startswith("text/") or name.endswith(_TEXT_SUBTYPES):
        return "text"
    return "binary"


def charset_of(media_type: str) -> str | None:
    """The declared character set, if it is a known one."""
    found = re.search(r"charset=\"?([\w.:-]+)", media_type, re.IGNORECASE)
    try:
        return found[1] if found and "a".encode(found[1], "replace") else None
    except (LookupError, UnicodeError):
        return None
