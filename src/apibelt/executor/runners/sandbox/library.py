"""Picks the shims that a script needs, since the sandbox compiles them anew for each run."""

import ast
import calendar
import html
import textwrap
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any
from urllib import parse

_URL_PARTS = "scheme netloc path params query fragment hostname port".split()
_TYPES = (str, bytes, int, float, list, tuple, dict, set, Counter, defaultdict, deque)

ATTRIBUTES = {kind.__name__: dir(kind) for kind in (*_TYPES, date, datetime, timedelta)}
"""What CPython's own types have, by the type's name."""


def _url_parts(url: str) -> dict[str, Any]:
    parsed = parse.urlparse(url)
    return {name: getattr(parsed, name) for name in _URL_PARTS}


HOSTED: dict[str, Callable[..., Any]] = {
    "calendar_monthrange": calendar.monthrange,
    "html_escape": html.escape,
    "html_unescape": html.unescape,
    "textwrap_shorten": textwrap.shorten,
    "urllib_parse_parse_qs": parse.parse_qs,
    "urllib_parse_quote": parse.quote,
    "urllib_parse_quote_plus": parse.quote_plus,
    "urllib_parse_unquote": parse.unquote,
    "urllib_parse_urljoin": parse.urljoin,
    "url_parts": _url_parts,
    "uuid_uuid4": lambda: str(uuid.uuid4()),
}
"""Functions that the host computes for a script. None does I/O or gives much more than it got."""


@cache
def shims() -> dict[str, tuple[str, set[str]]]:
    """The source of each name in `shims.py`, with the names that it uses."""
    source = files(__package__).joinpath("shims.py").read_text()
    source += f"ATTRIBUTES = { ({name: ' '.join(has) for name, has in ATTRIBUTES.items()}) }\n"
    source += "".join(f"{name} = hosted({name!r})\n" for name in HOSTED)
    found = {}
    for node in ast.parse(source).body:
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.Assign(targets=[ast.Name(name)])
                | ast.Import([ast.alias(name)])
            ):
                uses = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
                found[name] = ast.unparse(node), uses
    return found


@lru_cache(256)
def source_of(names: frozenset[str]) -> str:
    """The source of these shims and of all that they use."""
    needed = set(names)
    while more := {use for name in needed for use in shims()[name][1] if use in shims()} - needed:
        needed |= more
    return "\n".join(source for name, (source, _) in shims().items() if name in needed)
