"""Tells when a list of a value's faults would be too long to make.

The validator explains a failed union by the faults of every branch, so unions within unions
multiply. Only its yes or no stays quick.
"""

from collections.abc import Iterator
from typing import Any

from apibelt.core.jsontext import JsonObject, as_object

_MAX_READINGS = 2000


def has_too_many_readings(root: JsonObject, arguments: JsonObject) -> bool:
    """Whether the validator would go over any one part of the arguments in very many ways."""
    pending: list[tuple[list[Any], Any]] = [([root], arguments)]
    while pending:
        schemas, value = pending.pop()
        for schema in schemas:  # grows as it is walked
            schemas += _alternatives(as_object(schema), value, root["$defs"])
            if len(schemas) > _MAX_READINGS:
                return True
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(member, dict | list):
                inner = (each for schema in schemas for each in _members(as_object(schema), key))
                pending.append((list(filter(None, inner)), member))
    return False


def _alternatives(schema: JsonObject, value: Any, definitions: JsonObject) -> Iterator[Any]:
    if "$ref" in schema:
        yield definitions[schema["$ref"].rpartition("/")[2]]
    yield from schema.get("anyOf", ())
    yield from schema.get("allOf", ())
    yield from schema.get("dependentSchemas", {}).values()
    if "else" in schema:
        yield schema["else"]
    if "then" in schema and not _has_wrong_tag(as_object(schema.get("if")), as_object(value)):
        yield schema["then"]


def _has_wrong_tag(condition: JsonObject, value: JsonObject) -> bool:
    tags = condition.get("properties", {}).items()
    return any(
        name in value and value[name] not in tag.get("enum", [value[name]]) for name, tag in tags
    )


def _members(schema: JsonObject, key: str | int) -> list[Any]:
    """Each schema that may apply to a member."""
    if isinstance(key, int):
        return [*schema.get("prefixItems", ())[key : key + 1], schema.get("items")]
    own = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
    return [own, *schema.get("patternProperties", {}).values()]
