"""A model's view of one argument's schema, in a given amount of detail."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from apibelt.converters.formats.base import MAX_DEFINITION_BYTES
from apibelt.core import jsontext
from apibelt.core.jsontext import JsonObject
from apibelt.core.prose import brief, gist
from apibelt.openapi.choices import fields_of
from apibelt.openapi.expansion import NESTING, Expansion, beside, or_null
from apibelt.openapi.schemas import Identity, Schemas

_DESCRIPTION_CHARS = (300, 240, 160)  # for arguments, body fields, and anything deeper
_GIST_CHARS = (140, 100, 90)
_MAX_SAMPLE_CHARS = 80
_MAX_STEPS_DOWN = 24
_LONGEST_LIKELY_TEXT = 4096
_NUMBER_FORMATS = frozenset({"int32", "int64", "float", "double"})
_PLACEHOLDER = re.compile(r"|string|\{[\w-]*\}|<[\w-]*>")
# What one provider or another rejects, failing the whole request. The validator still checks it.
_UNPORTABLE_PATTERN = re.compile(
    r"\(\?[^:]|\\(?![dDwWsSbBnrtfx])[A-Za-z0-9]|[*+?}]\+|&&|--|\|\||~~"
    r"|\[(?:[^\]\\]|\\.)*\[|\[\^?\]|(?<!\\)\{(?!\d{1,4}(?:,\d{0,4})?\})"
)


@dataclass(frozen=True, slots=True, eq=False)
class Detail:
    described_levels: int = 99
    longest_enum: int = 10**6
    optional_levels: int = 99
    """Optional objects this deep, or deeper, are left open."""
    required_levels: int = 99
    is_terse: bool = True
    """Whether descriptions are cut to their gist."""
    has_branches: bool = True
    """If not, an object lists the fields of all its alternatives together."""

    @property
    def of_scalars(self) -> tuple[int, int, bool]:
        return self.described_levels, self.longest_enum, self.is_terse


class OverBudget(Exception):
    """The schema cannot fit in a definition in this much detail."""


class _Field(NamedTuple):
    written: JsonObject | None
    spent: int
    losses: int
    identities: list[Identity]


@dataclass
class Memory:
    """What the views of one document's schemas share."""

    schemas: Schemas
    texts: dict[tuple[Any, ...], str] = field(default_factory=dict)
    read: dict[bytes, JsonObject] = field(default_factory=dict)
    patterns: dict[str, bool] = field(default_factory=dict)
    fields: dict[tuple[Any, ...], _Field] = field(default_factory=dict)


class ModelView(Expansion):
    def __init__(self, memory: Memory, detail: Detail, prefix: str, slack: int = 0) -> None:
        super().__init__(memory.schemas)
        self._memory = memory
        self._detail = detail
        self._prefix = prefix
        self._slack = slack
        """How many words of its own a description may have, and still count as saying nothing."""
        self._spent = 0
        """A lower bound on the bytes written, which stops a runaway expansion early."""
        self._open: list[Identity | None] = []
        self._met: list[Identity] = []
        self._recursive: set[Identity] = set()

    def name_of(self, identity: Identity) -> str:
        return self._prefix + super().name_of(identity)

    def keeps_pattern(self, pattern: str) -> bool:
        known = self._memory.patterns
        if pattern not in known:
            known[pattern] = _is_portable(pattern)
        return known[pattern] and self._detail.described_levels > 0

    def fit_branch(self, branch: JsonObject, parent: JsonObject) -> JsonObject:
        fitted = _without_inherited(beside(parent, branch, self.schemas), parent)
        return branch if fitted is branch else fitted | {"identity": None}

    def field(self, name: str, node: Any, level: int, required: bool) -> JsonObject | None:
        """Documents repeat their fields, so one that is free of recursion is written once."""
        # Merged fields share their parts, so the text of an `allOf` can be exponentially long.
        if type(node) is not dict or "allOf" in node or level > 6:
            return self._write_field(name, node, level, required)
        text = jsontext.encode(node)
        if (schema := self._memory.read.get(text)) is None:
            schema = self._memory.read[text] = self.schemas.read(node)
        if "readOnly" in schema:
            return None
        key: tuple[Any, ...] = text, name, level, required, len(self._open), self._detail
        if NESTING.isdisjoint(schema):  # then little of that matters
            key = text, name, min(level, 2), self._detail.of_scalars
        known = self._memory.fields.get(key)
        if known and not (known.identities and self._is_inside_any(known.identities)):
            self.losses += known.losses
            self._met += known.identities
            self._spend(known.spent)
            return known.written
        spent, losses, met = self._spent, self.losses, len(self._met)
        written = self.write(schema, level, required, name)
        identities = self._met[met:]
        if not identities or self._recursive.isdisjoint(identities):
            known = _Field(written, self._spent - spent, self.losses - losses, identities)
            self._memory.fields[key] = known
        return written

    def write(self, schema: JsonObject, level: int, required: bool, name: str = "") -> JsonObject:
        if NESTING.isdisjoint(schema):
            written = self.structure(schema, level, required)
        else:
            written = self._nested(schema, level, required)
        if len(written) > 1 or "type" not in written:
            self._trim(written)
        if "nullable" in schema:
            written = or_null(written)
        if "default" in schema and _is_short(schema["default"]):
            written["default"] = schema["default"]
        if level < self._detail.described_levels:
            self._describe(written, schema, level, name)
        self._spend(len(name) + 16 * len(written) + len(written.get("description", "")) + 2)
        return written

    def _write_field(self, name: str, node: Any, level: int, required: bool) -> JsonObject | None:
        schema = self.schemas.read(node)
        return None if "readOnly" in schema else self.write(schema, level, required, name)

    def _is_inside_any(self, identities: list[Identity]) -> bool:
        return not self._recursive.union(self._open).isdisjoint(identities)

    def _spend(self, size: int) -> None:
        self._spent += size
        if self._spent > MAX_DEFINITION_BYTES:
            raise OverBudget

    def _nested(self, schema: JsonObject, level: int, required: bool) -> JsonObject:
        detail, identity = self._detail, schema.get("identity")
        levels = detail.required_levels if required else detail.optional_levels
        is_object = "properties" in schema or "additionalProperties" in schema
        if (is_object and level >= levels) or len(self._open) >= _MAX_STEPS_DOWN:
            self.losses += 1
            declared = schema.get("type", "object" if is_object and "anyOf" not in schema else None)
            return self.structure({"type": declared} if declared else {}, level, required)
        if identity:
            self._met.append(identity)
            if identity in self._recursive or identity in self._open:
                self._recursive.add(identity)
                return self.reference_to(identity)
        if not detail.has_branches and "anyOf" in schema:
            schema = self._without_branches(schema)
        self._open.append(identity)
        written = self.structure(schema, level, required)
        self._open.pop()
        if "anyOf" in written:
            _tidy_branches(written)
        if identity is None or identity not in self._recursive:
            return written
        self.definitions[self.name_of(identity)] = written
        return self.reference_to(identity) if self._open else dict(written)

    def _without_branches(self, schema: JsonObject) -> JsonObject:
        self.losses += 1
        fields: JsonObject = {
            name: nodes[0] if all(node is nodes[0] for node in nodes) else {}
            for name, nodes in fields_of(schema, self.schemas).items()
        }
        kept: JsonObject = {key: schema[key] for key in ("type", "required") if key in schema}
        return kept | {"properties": fields | schema.get("properties", {})} if fields else kept

    def _trim(self, written: JsonObject) -> None:
        """Drops constraints that tell a model nothing, or too much."""
        if written.get("format") in _NUMBER_FORMATS:
            del written["format"]
        if "uniqueItems" in written and "items" not in written:
            del written["uniqueItems"]
        if written.get("maxLength", 0) > _LONGEST_LIKELY_TEXT:
            self.losses += 1
            del written["maxLength"]
        if len(written.get("enum", ())) > self._detail.longest_enum:
            self.losses += 1
            values = written.pop("enum")
            if self._detail.longest_enum:
                written["examples"] = values[:5]

    def _describe(self, written: JsonObject, schema: JsonObject, level: int, name: str) -> None:
        if "description" in schema:
            key = schema["description"], name, min(level, 2), self._detail.is_terse, self._slack
            if key not in self._memory.texts:
                self._memory.texts[key] = _shortened(*key)
            if text := self._memory.texts[key]:
                written["description"] = text
        if "deprecated" in schema:
            written["deprecated"] = True
        if "examples" in schema and _example_helps(schema, level):
            written["examples"] = schema["examples"]


def _without_inherited(branch: JsonObject, parent: JsonObject) -> JsonObject:
    """A subtype need not repeat the fields that stand right above it."""
    if "properties" not in branch or "additionalProperties" in branch:
        return branch
    inherited, fields = parent["properties"], branch["properties"]
    said = set(parent.get("required", ()))
    required = dict.fromkeys(name for name in branch.get("required", ()) if name not in said)
    own = {
        name: node
        for name, node in fields.items()
        if inherited.get(name) is not node or name in required
    }
    return (
        branch if len(own) == len(fields) else branch | {"properties": own, "required": [*required]}
    )


def _shortened(text: str, name: str, level: int, is_terse: bool, slack: int) -> str:
    if is_terse:
        return gist(text, _GIST_CHARS[level], name, slack)
    return brief(text, _DESCRIPTION_CHARS[level])


def _tidy_branches(written: JsonObject) -> None:
    branches = list({jsontext.encode(part): part for part in written["anyOf"]}.values())
    written["anyOf"] = branches
    if branches == [{}]:
        del written["anyOf"]


def _is_short(value: object) -> bool:
    return len(value if isinstance(value, str) else jsontext.encode(value)) <= _MAX_SAMPLE_CHARS


def _example_helps(schema: JsonObject, level: int) -> bool:
    """It does where it shows how a value is spelled, which nothing else in the schema does."""
    example = schema["examples"][0]
    if "enum" in schema or "default" in schema or not isinstance(example, str | list):
        return False
    is_spelled = level == 0 or "pattern" in schema or "format" in schema
    return is_spelled and _is_short(example) and not _PLACEHOLDER.fullmatch(str(example or ""))


def _is_portable(pattern: str) -> bool:
    if len(pattern) > 200 or _UNPORTABLE_PATTERN.search(pattern):
        return False
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return True
