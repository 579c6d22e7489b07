"""The branches of a schema, which all speak of one and the same value."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from apibelt.core import json
from apibelt.core.json import JsonObject
from apibelt.openapi.schemas.reader import Schemas

MAX_BRANCHES = 1000
MAX_BRANCH_DEPTH = 12

BRANCHING = frozenset({"anyOf", "allOf", "not", "if", "then", "else", "dependentSchemas"})


def choices_of(schema: JsonObject, schemas: Schemas) -> list[JsonObject]:
    """The schema's alternatives, each with what its parent says of all of them."""
    choices, pending = [], [schema]
    for choice in pending:
        key = "anyOf" if "anyOf" in choice else "allOf" if "allOf" in choice else None
        if key is None:
            implied = None if "type" in choice else implied_type(choice)
            choices.append(choice | {"type": implied} if implied else choice)
        elif len(pending) + len(choice[key]) > MAX_BRANCHES:
            choices.append(choice)
        else:
            shared = {name: value for name, value in choice.items() if name != key}
            parts = list(map(schemas.read, choice[key]))
            groups = [[part] for part in parts] if key == "anyOf" else [parts]
            pending += [schemas.merge([shared, *group]) for group in groups]
    return choices


def implied_type(schema: JsonObject) -> str | None:
    return "array" if "items" in schema else "object" if "properties" in schema else None


def fields_of(schema: JsonObject, schemas: Schemas) -> dict[str, list[Any]]:
    """Each field of any alternative, with its schemas as written."""
    fields: dict[str, list[Any]] = {}
    for choice in choices_of(schema, schemas):
        for name, node in choice.get("properties", {}).items():
            fields.setdefault(name, []).append(node)
    return fields


def tags_of(schema: JsonObject, schemas: Schemas) -> list[JsonObject]:
    """For each alternative, the enum fields whose values tell it from the others."""
    enums = [_enums_of(schemas.read(node), schemas) for node in schema["anyOf"]]
    seen: dict[str, list[frozenset[bytes]]] = {}
    for name, field in (pair for each in enums for pair in each.items()):
        seen.setdefault(name, []).append(frozenset(map(json.encode, field["enum"])))
    tags = {name for name, sets in seen.items() if _are_apart(set(sets))}
    return [{name: each[name] for name in each if name in tags} for each in enums]


def _enums_of(schema: JsonObject, schemas: Schemas) -> JsonObject:
    fields = ((name, schemas.read(node)) for name, node in schema.get("properties", {}).items())
    return {
        name: {"enum": field["enum"]}
        for name, field in fields
        if "enum" in field and field.keys().isdisjoint(("nullable", "readOnly"))
    }


def _are_apart(sets: set[frozenset[bytes]]) -> bool:
    return len(sets) > 1 and sum(map(len, sets)) == len(frozenset().union(*sets))


def member_schemas(schema: JsonObject, name: str, schemas: Schemas) -> list[Any]:
    """What an object's schema says of its member `name`, as written."""
    if name in schema.get("properties", ()):
        return [schema["properties"][name]]
    by_pattern = schema.get("patternProperties", {})
    matched = [node for each, node in by_pattern.items() if schemas.matches(each, name)]
    return matched or [schema.get("additionalProperties")]


def is_tangled(schema: JsonObject, schemas: Schemas) -> bool:
    """Whether its branches loop or multiply, so that checking one value might never end."""
    layer, count = [schema], 0
    for _ in range(MAX_BRANCH_DEPTH):
        nodes = (node for each in layer for node in subschemas(each, BRANCHING))
        layer = list(map(schemas.read, islice(nodes, MAX_BRANCHES + 1 - count)))
        count += len(layer)
        if not layer:
            return count > MAX_BRANCHES
    return True


def subschemas(schema: JsonObject, keywords: frozenset[str]) -> Iterator[Any]:
    """What a schema holds under these keywords, as written."""
    for key in filter(keywords.__contains__, schema):
        node = schema[key]
        if key in ("properties", "patternProperties", "dependentSchemas"):
            yield from node.values()
        else:
            yield from node if type(node) is list else [node]
