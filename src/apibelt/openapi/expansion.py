"""Writes schemas out as self-contained JSON Schema 2020-12."""

from abc import ABC, abstractmethod
from typing import Any

from apibelt.core.jsontext import JsonObject
from apibelt.openapi.keywords import types_of
from apibelt.openapi.schemas import ANNOTATIONS, Identity, Schemas

NESTING = frozenset(
    {"properties", "items", "anyOf", "allOf", "additionalProperties", "patternProperties"}
    | {"prefixItems", "dependentSchemas", "not", "if", "then", "else", "contains", "propertyNames"}
)
_NOT_COPIED = ANNOTATIONS | NESTING | {"identity"}
_NUMBER_FORMATS = frozenset({"int32", "int64", "float", "double"})


class Expansion(ABC):
    """The walk that a model's view and the validator's view of a schema have in common."""

    def __init__(self, schemas: Schemas) -> None:
        self.schemas = schemas
        self.definitions: JsonObject = {}
        self.losses = 0
        """How many constraints were left out so far."""
        self._names: dict[Identity, str] = {}
        self._taken: set[str] = set()

    @abstractmethod
    def write(self, schema: JsonObject, level: int, required: bool) -> JsonObject:
        """One schema, already read, that lies `level` objects deep."""

    @abstractmethod
    def keeps_pattern(self, pattern: str) -> bool: ...

    def expand(self, node: Any, level: int = 0, required: bool = True) -> JsonObject:
        return self.write(self.schemas.read(node), level, required)

    def name_of(self, identity: Identity) -> str:
        if identity not in self._names:
            name = identity.name
            while name in self._taken:
                name = f"{name}_{len(self._taken)}"
            self._names[identity] = name
            self._taken.add(name)
        return self._names[identity]

    def structure(self, schema: JsonObject, level: int, required: bool) -> JsonObject:
        """All of a schema's constraints, without its annotations."""
        written = self.own_constraints(schema)
        if not NESTING.isdisjoint(schema):
            if "properties" in schema:
                self._write_fields(schema, written, level + 1)
            self._write_subschemas(schema, written, level, required)
        declared = written.get("type")
        if declared == "array" or (type(declared) is list and "array" in declared):
            written.setdefault("items", {})
        return written

    def own_constraints(self, schema: JsonObject) -> JsonObject:
        written = {key: value for key, value in schema.items() if key not in _NOT_COPIED}
        if "pattern" in written and not self.keeps_pattern(written["pattern"]):
            self.losses += 1
            del written["pattern"]
        if written.get("format") in _NUMBER_FORMATS:
            del written["format"]
        if "type" not in written and "anyOf" not in schema:
            if "items" in schema:
                written["type"] = "array"
            elif "properties" in schema:
                written["type"] = "object"
        return written

    def _write_fields(self, schema: JsonObject, written: JsonObject, level: int) -> None:
        required = set(schema.get("required", ()))
        fields = written["properties"] = {}
        for name, node in schema["properties"].items():
            field = self.schemas.read(node)
            if "readOnly" in field:
                required.discard(name)
            else:
                fields[name] = self.write(field, level, name in required)
        if schema.get("additionalProperties") is False and "anyOf" not in schema:
            required &= fields.keys()  # else no value could ever be valid
        if required:
            written["required"] = [name for name in schema["required"] if name in required]
        else:
            written.pop("required", None)

    def _write_subschemas(
        self, schema: JsonObject, written: JsonObject, level: int, required: bool
    ) -> None:
        for key, node in schema.items():
            if key not in NESTING or key == "properties":
                continue
            if type(node) is bool:
                # Closed objects that have branches would reject those branches' fields.
                if key == "not":
                    written[key] = {}
                elif "properties" in schema if node else "anyOf" not in schema:
                    written[key] = node
            elif key in ("anyOf", "allOf", "prefixItems"):
                written[key] = [self._branch(part, schema, level, required) for part in node]
            elif key in ("patternProperties", "dependentSchemas"):
                names = [name for name in node if key[0] == "d" or self.keeps_pattern(name)]
                written[key] = {name: self.expand(node[name], level + 1, False) for name in names}
            elif key in ("not", "if"):
                # Loosening what is negated would tighten the whole, so it is all or nothing.
                losses = self.losses
                if (condition := self.expand(node, level)) and losses == self.losses:
                    written[key] = condition
            else:
                written[key] = self.expand(node, level + (key == "additionalProperties"), required)
        if len(written.get("patternProperties", ())) < len(schema.get("patternProperties", ())):
            written.pop("additionalProperties", None)

    def _branch(self, node: Any, parent: JsonObject, level: int, required: bool) -> JsonObject:
        branch = self.schemas.read(node)
        if "properties" in parent and branch.get("additionalProperties") is False:
            # Documents forget that a closed branch would reject its parent's fields.
            known = dict.fromkeys(parent["properties"], True) | branch.get("properties", {})
            branch = {**branch, "properties": known}
            branch.pop("identity", None)
        return self.write(branch, level, required)


def or_null(schema: JsonObject) -> JsonObject:
    """`schema`, also accepting null."""
    if not schema.keys().isdisjoint(("$ref", "allOf", "not")):
        return {"anyOf": [schema, {"type": "null"}]}
    schema = dict(schema)
    if "type" in schema and "null" not in (types := types_of(schema)):
        schema["type"] = [*types, "null"]
    if None not in schema.get("enum", [None]):
        schema["enum"] = [*schema["enum"], None]
    if {"type": "null"} not in schema.get("anyOf", [{"type": "null"}]):
        schema["anyOf"] = [*schema["anyOf"], {"type": "null"}]
    return schema


def compiles(pattern: str) -> bool:
    """Whether the validator can use a pattern."""
    import jsonschema_rs

    try:
        jsonschema_rs.Draft202012Validator({"pattern": pattern})
    except ValueError:
        return False
    return True
