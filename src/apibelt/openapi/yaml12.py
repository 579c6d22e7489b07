"""YAML as OpenAPI means it: 1.2 scalars, string keys, anchors and merge keys.

Data is built straight from libyaml's events. That is several times faster than PyYAML's loaders,
whose 1.1 rules would also turn `on`, `12:30` and dates into things other than strings.
"""

import json
import re
from contextlib import suppress
from typing import Any

import yaml
from yaml import events

from apibelt.core.errors import Error
from apibelt.core.json import JsonObject, as_list, as_object
from apibelt.openapi.parse import METHODS

MAX_NESTING = 200
MAX_ALIASED_BYTES = 50_000_000

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# Leading zeros stay text: `007` in a document is a code, never the number seven.
_NUMBER = re.compile(
    r"(?P<int>[-+]?(?:0|[1-9][0-9]{0,999})|0x[0-9a-fA-F]{1,99}|0o[0-7]{1,99})"
    r"|[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?"
)
_SURROGATE_PAIR = re.compile(rb"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_TAB_OPENING_A_BLOCK = re.compile(rb"( [|>][-+]?[ \r\n]*\n +)\t[ \t]*")
_TOKEN_HINT = ", such as a tab for indenting, a Markdown fence, or an unquoted @ or %"
_NO_KEY: Any = object()

_Spelling = tuple[JsonObject, Any, Any, str]
"""A schema, where in it a number stands, and how that was written."""


def parse(data: bytes) -> Any:
    try:
        return _build(yaml.CBaseLoader(data))
    except yaml.MarkedYAMLError as error:
        if (rewritten := _for_libyaml(data)) != data:
            return parse(rewritten)
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = _TOKEN_HINT if "cannot start any token" in str(error.problem) else ""
        raise Error(f"YAML is malformed{line}: {error.problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        line_number = data.count(b"\n", 0, error.position) + 1
        if "control char" in error.reason:
            character = f"U+{error.character:04X}"
            raise Error(f"line {line_number} has the control character {character}") from None
        raise Error(
            f"line {line_number} is not UTF-8 text ({error.reason}); save it as UTF-8"
        ) from None


def refuse_repeated_keys(data: bytes) -> None:
    """For a text that parses. Of two equal keys, the first would be dropped without a word."""
    nodes: list[yaml.Node] = []
    with suppress(yaml.YAMLError):  # not all JSON is YAML
        nodes += yaml.compose_all(_for_libyaml(data), yaml.CBaseLoader)
    while nodes:
        node, seen = nodes.pop(), set()
        nodes += node.value if isinstance(node, yaml.SequenceNode) else ()
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if key.value in seen and key.value != "<<":
                raise Error(f"{key.value} is set a second time on line {key.start_mark.line + 1}")
            seen.add(key.value)
            nodes.append(value)


def _for_libyaml(data: bytes) -> bytes:
    """Rewrites two valid things that libyaml refuses."""
    data = _SURROGATE_PAIR.sub(lambda pair: rb"\U%08X" % ord(json.loads(b'"%b"' % pair[0])), data)
    return _TAB_OPENING_A_BLOCK.sub(rb"\1", data)


def _build(parser: Any) -> Any:
    documents: list[Any] = []
    container: Any = documents
    key = _NO_KEY
    parents: list[tuple[Any, Any, str | None]] = []
    anchors = _Anchors()
    spellings: list[_Spelling] = []
    for event in iter(parser.get_event, None):
        kind = type(event)
        if kind is events.ScalarEvent:
            value = event.value
            if event.implicit[0] and (key is not _NO_KEY or type(container) is list):
                value = _scalar(value)
                if type(value) in (int, float) and str(value) != event.value:
                    spellings += _spelling(event.value, container, key, parents[-1:])
            if event.anchor:
                anchors.values[event.anchor] = value
        elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
            if len(parents) >= MAX_NESTING:
                raise Error(f"it is nested more than {MAX_NESTING} levels deep")
            parents.append((container, key, event.anchor))
            container, key = {} if kind is events.MappingStartEvent else [], _NO_KEY
            continue
        elif kind is events.MappingEndEvent or kind is events.SequenceEndEvent:
            value = container
            container, key, anchor = parents.pop()
            if anchor:
                anchors.values[anchor] = value
            if len(parents) == 2 and parents[1][1] == "paths" and key in as_object(container):
                value = _self_contained(container[key]) | _self_contained(value)  # listed twice
        elif kind is events.AliasEvent:
            value = anchors.use(event)
        else:
            continue
        if type(container) is list:
            container.append(value)
        elif key is _NO_KEY:
            key = value if type(value) is str else _key_text(value, event)
        else:
            if key == "<<":
                _merge(container, value)
            else:
                container[key] = value
            key = _NO_KEY
    for schema, holder, place, text in spellings:
        if "string" in (as_list(schema.get("type")) or [schema.get("type")]):
            holder[place] = text
    filled = [document for document in documents if document is not None]
    if len(filled) > 1:
        raise Error(f"it holds {len(filled)} YAML documents; keep one per file")
    return filled[0] if filled else None


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "0123456789-+." and (number := _NUMBER.fullmatch(text)):
        return int(text, 0) if number["int"] else float(text)
    return text


def _spelling(text: str, container: Any, key: Any, parent: list[Any]) -> list[_Spelling]:
    """As numbers, 2.10 and +44 would be sent as 2.1 and 44. The schema's type settles it."""
    if key in ("default", "const"):
        return [(container, container, key, text)]
    return [
        (schema, container, len(container), text)
        for schema, name, _ in parent
        if name == "enum" and key is _NO_KEY
    ]


def _self_contained(path_item: Any) -> JsonObject:
    """Its operations, each with the parameters that they share."""
    item = dict(as_object(path_item))
    shared = as_list(item.pop("parameters", None))
    for method in METHODS & item.keys() if shared else ():
        operation = as_object(item[method])
        item[method] = operation | {"parameters": shared + as_list(operation.get("parameters"))}
    return item


def _key_text(key: object, event: Any) -> str:
    if isinstance(key, dict | list):
        raise Error(f"the key on line {event.start_mark.line + 1} is not text; put it in quotes")
    return str(key)


def _merge(mapping: dict[str, Any], merged: Any) -> None:
    for source in merged if isinstance(merged, list) else [merged]:
        if not isinstance(source, dict):
            raise Error("a merge key (<<) must be given a mapping")
        for name, value in source.items():
            mapping.setdefault(name, value)


class _Anchors:
    """Aliases share their anchor's data; this counts what they would weigh written out."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self._weights: dict[int, tuple[Any, int]] = {}
        self._aliased = 0

    def use(self, alias: Any) -> Any:
        if alias.anchor not in self.values:
            line = alias.start_mark.line + 1
            raise Error(f"the alias *{alias.anchor} on line {line} names no finished anchor")
        value = self.values[alias.anchor]
        self._aliased += self._weigh(value)
        if self._aliased > MAX_ALIASED_BYTES:
            raise Error(f"its aliases expand past the limit of {MAX_ALIASED_BYTES // 10**6} MB")
        return value

    def _weigh(self, value: Any) -> int:
        if not isinstance(value, dict | list):
            return 8 + (len(value) if isinstance(value, str) else 0)
        if id(value) not in self._weights:
            parts = [*value, *value.values()] if isinstance(value, dict) else value
            self._weights[id(value)] = value, 8 + sum(map(self._weigh, parts))
        return self._weights[id(value)][1]
