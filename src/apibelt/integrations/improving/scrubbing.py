"""The log masks the secrets that apibelt knows of. This also masks whatever looks like one."""

import re
from typing import Any

from apibelt.core.secrets import MASK, is_secret_name

_KEY_LIKE = re.compile(r"(?<![\w+=-])(?=[\w+=-]*\d)[\w+=-]{20,}", re.ASCII)
_AFTER_BEARER = re.compile(r"(?i)(?<=bearer )(?!token\b)[\w.~+/=-]{8,}")
_NAMED_VALUE = re.compile(r"""(?<![\w-])([\w-]+)\\?["']?\s*[:=]\s*(?=("[^"]*|'[^']*|[^\s,&}]+))""")
_SAMPLE_KEYWORDS = ("default", "examples", "enum", "const")


def scrub(data: Any) -> Any:
    if isinstance(data, list):
        return [scrub(item) for item in data]
    if isinstance(data, dict):
        return {name: MASK if is_secret_name(name) else scrub(data[name]) for name in data}
    if not isinstance(data, str):
        return data
    data = _KEY_LIKE.sub(MASK, _AFTER_BEARER.sub(MASK, data))
    for found in reversed(list(_NAMED_VALUE.finditer(data))):
        if is_secret_name(found[1]):
            data = data[: found.start(2)] + MASK + data[found.end(2) :]
    return data


def scrub_schema(schema: Any, name: str = "") -> Any:
    """A secret argument keeps its schema, but not its sample values."""
    if isinstance(schema, list):
        return [scrub_schema(item, name) for item in schema]
    if not isinstance(schema, dict):
        return scrub(schema)
    dropped = _SAMPLE_KEYWORDS if is_secret_name(name) else ()
    return {key: scrub_schema(schema[key], key) for key in schema if key not in dropped}
