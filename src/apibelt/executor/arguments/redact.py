"""Finds the passwords among a call's arguments, by their schema or their name."""

from contextlib import suppress
from typing import Any

from apibelt.converters.tools.signature import Signature
from apibelt.core import json
from apibelt.core.json import JsonObject, scalar_text
from apibelt.core.secrets import MASK, is_secret_name
from apibelt.openapi.schemas.keywords import types_of
from apibelt.openapi.schemas.navigate import member_schemas
from apibelt.openapi.schemas.reader import Schemas

_MAX_DEPTH = 50


def without_passwords(
    arguments: JsonObject, signature: Signature | None
) -> tuple[JsonObject, list[str]]:
    """A masked copy of the arguments, and the values that were masked."""
    finder = _Finder(signature.schemas if signature else None)
    schema = {"properties": signature.offered if signature else {}}
    if signature and signature.body and "body" in signature.offered:
        # A body's fields may have been given at the top level.
        return finder.mask(arguments, [schema, signature.offered["body"]], 0), finder.found
    return finder.mask(arguments, [schema], 0), finder.found


def passwords_in(arguments: JsonObject, signature: Signature) -> list[str]:
    return without_passwords(arguments, signature)[1]


class _Finder:
    def __init__(self, schemas: Schemas | None) -> None:
        self._schemas = schemas
        self.found: list[str] = []

    def mask(
        self, value: Any, choices: list[JsonObject], depth: int, is_secret: bool = False
    ) -> Any:
        choices = choices + self._read([part for each in choices for part in each.get("anyOf", ())])
        is_secret |= any(
            each.get("format") == "password" or "writeOnly" in each for each in choices
        )
        if depth > _MAX_DEPTH:
            return MASK
        if isinstance(value, str) and value.lstrip()[:1] in ("{", "[") and not is_secret:
            # Models often send an object as JSON text.
            known = len(self.found)
            with suppress(*json.NOT_JSON):
                masked = self.mask(json.decode(value), choices, depth + 1)
                return json.dumps(masked) if len(self.found) > known else value
        # An object written in some other way cannot be searched, and may hold anything.
        is_secret |= isinstance(value, str) and _takes_only_objects(choices)
        if isinstance(value, dict):
            return {
                name: self.mask(
                    member,
                    self._member(name, choices),
                    depth + 1,
                    is_secret or is_secret_name(name),
                )
                for name, member in value.items()
            }
        if isinstance(value, list):
            items = self._read([each.get("items") for each in choices])
            return [self.mask(item, items, depth + 1, is_secret) for item in value]
        if not is_secret or value is None or isinstance(value, bool):
            return value
        self.found.append(scalar_text(value))
        return MASK

    def _member(self, name: str, choices: list[JsonObject]) -> list[JsonObject]:
        if not (schemas := self._schemas):
            return []
        return self._read(
            [node for each in choices for node in member_schemas(each, name, schemas)]
        )

    def _read(self, nodes: list[Any]) -> list[JsonObject]:
        return [self._schemas.read(node) for node in nodes[:100] if node and self._schemas]


def _takes_only_objects(choices: list[JsonObject]) -> bool:
    types = {name for each in choices for name in types_of(each)}
    has_fields = any("properties" in each for each in choices)
    return "string" not in types and ("object" in types or has_fields)
