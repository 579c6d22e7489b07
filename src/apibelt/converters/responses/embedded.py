"""Finds the files that JSON carries as base64 text."""

import base64
import re
from collections import deque
from itertools import islice
from pathlib import PurePath
from typing import Any

from apibelt.core import json
from apibelt.core.json import JsonPath, as_object, as_text

MIN_BASE64_CHARS = 2000

_MAX_VALUES = 20_000
_QUICK_TO_ENCODE = 3_000_000
_BASE64 = re.compile(r"(?:data:[^,]{0,100};base64,)?([A-Za-z0-9+/_\r\n-]++)(={0,2})\s*")
# Such a value is meant to be passed on as it is.
_OPAQUE_NAME = re.compile(r"token|cursor|marker|signature|key|next", re.IGNORECASE)


def embedded_files(data: Any, size: int = 0) -> list[tuple[JsonPath, bytes]]:
    """Each long base64 string with its bytes. In huge data, only the outer values are looked at."""
    if size < _QUICK_TO_ENCODE and not _may_hold_long_text(json.encode(data)):
        return []
    found: list[tuple[JsonPath, bytes]] = []
    waiting: deque[tuple[JsonPath, Any, Any]] = deque([((), data, None)])
    room = _MAX_VALUES
    while waiting:
        path, value, holder = waiting.popleft()
        if isinstance(value, str):
            is_opaque = path and _OPAQUE_NAME.search(str(path[-1]))
            if not is_opaque and (content := from_base64(value, is_said=says_base64(holder))):
                found.append((path, content))
        elif isinstance(value, list | dict):
            fields = value.items() if isinstance(value, dict) else enumerate(value)
            for key, inner in islice(fields, max(room, 0)):
                if isinstance(inner, list | dict) or _is_long_text(inner):
                    waiting.append(((*path, key), inner, value))
            room -= len(value)
    return found


def says_base64(holder: Any) -> bool:
    return "base64" in map(as_object(holder).get, ("encoding", "format"))


def wraps_file(data: Any, name: str) -> bool:
    """Whether the data only describes the file that `name` asks for, and has it as `content`."""
    fields, suffix = as_object(data), PurePath(name).suffix.lower()
    own_name = as_text(fields.get("filename") or fields.get("name"))
    is_meant = own_name.lower().endswith(suffix) or (says_base64(data) and suffix != ".json")
    return bool(suffix and is_meant and fields.get("content"))


def from_base64(text: str, *, is_said: bool) -> bytes | None:
    """The bytes, if the text is base64. Unless that is said, it must be long and look the part."""
    found = _BASE64.fullmatch(text) if is_said or _is_long_text(text) else None
    if found is None:
        return None
    digits = "".join(found[1].split())
    start = digits[:MIN_BASE64_CHARS]
    is_mixed = start != start.lower() and start != start.upper()
    # Lines of words or names have the same letters, but base64 wraps at one width.
    is_even = len({len(line) for line in found[1][:MIN_BASE64_CHARS].split()[:-1]}) <= 1
    if len(digits) % 4 == 1 or not (
        is_said or found[2] or found.start(1) or (is_mixed and is_even)
    ):
        return None
    return base64.b64decode(digits + "=" * (-len(digits) % 4), b"-_")


def _may_hold_long_text(encoded: bytes) -> bool:
    """A long string covers one of these blocks completely, which then has no quotation mark."""
    block = MIN_BASE64_CHARS // 2
    starts = range(0, len(encoded) - block, block)
    return any(encoded.find(b'"', start, start + block) < 0 for start in starts)


def _is_long_text(value: Any) -> bool:
    return isinstance(value, str) and len(value) >= MIN_BASE64_CHARS
