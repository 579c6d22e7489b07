"""The parameter schema that a model is shown: inlined, plain, and within a size budget."""

import json
import re
from dataclasses import dataclass

from apibelt.core import jsontext
from apibelt.core.jsontext import JsonObject
from apibelt.core.prose import brief
from apibelt.openapi.expansion import NESTING, Expansion, compiles, or_null
from apibelt.openapi.schemas import Identity, Schemas
from apibelt.openapi.signature import Signature

MAX_DEFINITION_BYTES = 16_000

# Room for the name, the description and any provider's wrapping.
_WRAPPING_BYTES = 400
_DESCRIPTION_CHARS = (300, 240, 160)  # for arguments, body fields, and anything deeper
_MAX_SAMPLE_CHARS = 80
_MAX_STEPS_DOWN = 24
# What one provider or another rejects, failing the whole request. The validator still checks it.
_UNPORTABLE_PATTERN = re.compile(r"\(\?[^:]|\\[pPkZzAGhRXQu1-9]|\[\[|[*+?}]\+|&&|--|\|\||~~")


@dataclass(frozen=True, slots=True)
class Detail:
    described_levels: int = 99
    longest_enum: int = 10**6
    optional_levels: int = 99
    """Optional objects this deep, or deeper, are left open."""
    required_levels: int = 99


# From all there is down to the least.
_DETAILS = (
    Detail(),
    Detail(2),
    Detail(2, 100),
    *(Detail(2, 100, levels) for levels in (5, 4, 3, 2)),
    Detail(1, 100, 2),
    Detail(2, 100, 1),
    Detail(1, 20, 1, 2),
    Detail(0, 20, 1, 1),
    Detail(0, 0, 1, 1),
    Detail(0, 0, 0, 0),
)


class _OverBudget(Exception):
    pass


class ParameterWriter:
    """Writes the schemas for one document's tools, and reuses what they share."""

    def __init__(self, schemas: Schemas) -> None:
        self.schemas = schemas
        self._briefs: dict[tuple[str, int], str] = {}
        self._patterns: dict[str, bool] = {}
        self._simple: dict[int, tuple[JsonObject, JsonObject]] = {}
        self._bodies: dict[tuple[Identity, Detail], tuple[JsonObject, JsonObject, int] | None] = {}

    def write(self, signature: Signature, description: str) -> bytes:
        """The schema as JSON, in as much detail as fits."""
        budget = MAX_DEFINITION_BYTES - _WRAPPING_BYTES - len(json.dumps(description))
        for detail in _DETAILS:
            try:
                schema = self._root(signature, detail)
            except _OverBudget:
                continue
            if encoded := _within(schema, budget):
                return encoded
        return _bare_names(signature, budget)

    def brief(self, text: str, limit: int) -> str:
        if (text, limit) not in self._briefs:
            self._briefs[text, limit] = brief(text, limit)
        return self._briefs[text, limit]

    def is_portable(self, pattern: str) -> bool:
        if pattern not in self._patterns:
            self._patterns[pattern] = _is_portable(pattern)
        return self._patterns[pattern]

    def _root(self, signature: Signature, detail: Detail) -> JsonObject:
        view = _ModelView(self, detail)
        fields: JsonObject = {}
        body = signature.offered.get("body") if signature.body else None
        # The body goes first, so that its `$defs` are named alike in every tool that shares it.
        written_body = self._body(body, view) if body else {}
        for name, schema in signature.offered.items():
            if schema is body:
                fields[name] = written_body
            elif (
                detail.described_levels and detail.longest_enum > 100 and NESTING.isdisjoint(schema)
            ):
                if id(schema) not in self._simple:
                    self._simple[id(schema)] = (
                        schema,
                        _ModelView(self, detail).write(schema, 0, True),
                    )
                fields[name] = self._simple[id(schema)][1]
            else:
                fields[name] = view.write(schema, 0, name in signature.required)
        root: JsonObject = {"type": "object", "properties": fields}
        if signature.required:
            root["required"] = signature.required
        if view.definitions:
            root["$defs"] = view.definitions
        return root

    def _body(self, schema: JsonObject, view: "_ModelView") -> JsonObject:
        identity = schema.get("identity")
        if identity is None:
            return view.write(schema, 0, True)
        key = identity, view.detail
        if key not in self._bodies:
            try:
                self._bodies[key] = view.shape(schema, 0, True), view.definitions, view.spent
            except _OverBudget:
                self._bodies[key] = None
        if (shared := self._bodies[key]) is None:
            raise _OverBudget
        shape, view.definitions, view.spent = shared[0], dict(shared[1]), shared[2]
        view.forget_identities()
        return view.annotated(dict(shape), schema, 0)


class _ModelView(Expansion):
    def __init__(self, writer: ParameterWriter, detail: Detail) -> None:
        super().__init__(writer.schemas)
        self.detail = detail
        self.spent = 0
        """A lower bound on the bytes written, which stops a runaway expansion early."""
        self._writer = writer
        self._open: list[Identity | None] = []
        self._recursive: set[Identity] = set()

    def keeps_pattern(self, pattern: str) -> bool:
        return self.detail.described_levels > 0 and self._writer.is_portable(pattern)

    def write(self, schema: JsonObject, level: int, required: bool) -> JsonObject:
        return self.annotated(self.shape(schema, level, required), schema, level)

    def shape(self, schema: JsonObject, level: int, required: bool) -> JsonObject:
        self.spent += 24
        if self.spent > MAX_DEFINITION_BYTES:
            raise _OverBudget
        if NESTING.isdisjoint(schema):
            return self._shorten_enum(self.structure(schema, level, required))
        identity = schema.get("identity")
        if identity is not None and (identity in self._recursive or identity in self._open):
            self._recursive.add(identity)
            return self._reference(identity)
        levels = self.detail.required_levels if required else self.detail.optional_levels
        is_object = "properties" in schema or "additionalProperties" in schema
        if (is_object and level >= levels) or len(self._open) >= _MAX_STEPS_DOWN:
            self.losses += 1
            declared = schema.get("type", "object" if is_object else None)
            return self.structure({"type": declared} if declared else {}, level, required)
        self._open.append(identity)
        written = self.structure(schema, level, required)
        self._open.pop()
        if "anyOf" in written:
            written["anyOf"] = list(
                {jsontext.encode(part): part for part in written["anyOf"]}.values()
            )
        if identity not in self._recursive or identity is None:
            return written
        self.definitions[self.name_of(identity)] = written
        return self._reference(identity) if self._open else dict(written)

    def annotated(self, written: JsonObject, schema: JsonObject, level: int) -> JsonObject:
        if "nullable" in schema:
            written = or_null(written)
        if "default" in schema and _is_short(schema["default"]):
            written["default"] = schema["default"]
        if level >= self.detail.described_levels:
            return written
        if "description" in schema:
            limit = _DESCRIPTION_CHARS[min(level, 2)]
            if description := self._writer.brief(schema["description"], limit):
                written["description"] = description
                self.spent += len(description) + 16
        if "deprecated" in schema:
            written["deprecated"] = True
        if "examples" in schema and _example_helps(schema, level):
            written["examples"] = schema["examples"]
        return written

    def forget_identities(self) -> None:
        """Makes what follows the same whether the body was just written or taken from before."""
        self._recursive, self._names, self._taken = set(), {}, set(self.definitions)

    def _reference(self, identity: Identity) -> JsonObject:
        return {"$ref": f"#/$defs/{self.name_of(identity)}"}

    def _shorten_enum(self, written: JsonObject) -> JsonObject:
        if len(written.get("enum", ())) > self.detail.longest_enum:
            self.losses += 1
            values = written.pop("enum")
            if self.detail.longest_enum:
                written["examples"] = values[:5]
        return written


def _within(schema: JsonObject, budget: int) -> bytes | None:
    """Measured as `json.dumps` writes it by default, since that is how SDKs may send it."""
    encoded = jsontext.encode(schema)
    fits = len(encoded) * 3 <= budget or (
        len(encoded) <= budget and len(json.dumps(schema)) <= budget
    )
    return encoded if fits else None


def _bare_names(signature: Signature, budget: int) -> bytes:
    """For an operation with so many parameters that even their types do not fit."""
    names, spent = [], 100
    for name in dict.fromkeys([*signature.required, *signature.offered]):
        spent += 2 * len(name) + 12 if name in signature.required else len(name) + 8
        if spent <= budget:
            names.append(name)
    required = [name for name in signature.required if name in names]
    fields: JsonObject = {name: {} for name in names}
    return jsontext.encode({"type": "object", "properties": fields, "required": required})


def _is_short(value: object) -> bool:
    return len(value if isinstance(value, str) else jsontext.encode(value)) <= _MAX_SAMPLE_CHARS


def _example_helps(schema: JsonObject, level: int) -> bool:
    """It does where it shows how a value is spelled, which nothing else in the schema does."""
    example = schema["examples"][0]
    if "enum" in schema or "default" in schema or not isinstance(example, str | list):
        return False
    is_spelled = level == 0 or "pattern" in schema or "format" in schema
    return is_spelled and example not in ("", "string", []) and _is_short(example)


def _is_portable(pattern: str) -> bool:
    if len(pattern) > 200 or _UNPORTABLE_PATTERN.search(pattern):
        return False
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return compiles(pattern)
