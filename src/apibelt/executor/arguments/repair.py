"""Mends a model's sloppy arguments, but only where there is one way to read them."""

from collections.abc import Callable, Mapping
from itertools import chain, islice
from typing import Any

from apibelt.converters.tools.signature import Signature
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject
from apibelt.executor.arguments.parse import (
    _refuse_if_deep,
)
from apibelt.openapi.schemas.keywords import convert, has_type, types_of
from apibelt.openapi.schemas.navigate import MAX_BRANCHES, choices_of, fields_of, member_schemas
from apibelt.openapi.schemas.reader import Schemas


def mend(arguments: JsonObject, signature: Signature) -> JsonObject:
    mender, offered = _Mender(signature.schemas), signature.offered
    required = set(signature.required)
    mended = {
        name: mender.mend(value, mender.choices([offered.get(name)]))
        for name, value in arguments.items()
        if value is not None or name in required
    }
    unknown = [name for name in arguments if name not in offered]
    body = mended.get("body", {})
    if unknown and signature.body and "body" in offered and isinstance(body, dict):
        fields = fields_of(offered["body"], signature.schemas)
        if strays := [name for name in unknown if name in fields and name not in body]:
            body |= {name: mended.pop(name, None) for name in strays}
            mended["body"] = mender.mend(body, mender.choices([offered["body"]]))
    _refuse_if_deep(mended)
    return mended


class _Mender:
    """Changes a value only in ways that suit every schema it may be meant for."""

    def __init__(self, schemas: Schemas) -> None:
        self._schemas = schemas

    def choices(self, nodes: list[Any]) -> list[JsonObject]:
        distinct = {id(node): node for node in nodes}.values()
        found = (choices_of(self._schemas.read(node), self._schemas) for node in distinct)
        return list(islice(chain.from_iterable(found), MAX_BRANCHES))

    def mend(self, value: Any, choices: list[JsonObject]) -> Any:
        if not any(has_type(value, types_of(choice)) for choice in choices):
            value = _convert(value, [name for choice in choices for name in types_of(choice)])
        choices = [choice for choice in choices if has_type(value, types_of(choice))]
        if not choices:
            return value
        if isinstance(value, str):
            return _mend_case(value, choices)
        if isinstance(value, list) and not any("prefixItems" in choice for choice in choices):
            items = self.choices([choice.get("items") for choice in choices])
            return [self.mend(item, items) for item in value]
        if isinstance(value, dict):
            return self._mend_object(value, self._narrow(value, choices))
        return value

    def _mend_object(self, value: JsonObject, choices: list[JsonObject]) -> JsonObject:
        mended = {}
        required = [set(choice.get("required", ())) for choice in choices]
        for name, member in value.items():
            declared = [
                each["properties"][name] for each in choices if name in each.get("properties", ())
            ]
            others = (
                node for each in choices for node in member_schemas(each, name, self._schemas)
            )
            field = self.choices(declared or list(others))
            is_absent = member is None and declared and not any(map(_takes_null, field))
            if not is_absent or all(name in names for names in required):
                mended[name] = self.mend(member, field)
        return mended

    def _narrow(self, value: JsonObject, choices: list[JsonObject]) -> list[JsonObject]:
        def has_tags(choice: JsonObject) -> bool:
            fields = choice.get("properties", {})
            return all(
                member in self._schemas.read(fields[name]).get("enum", [member])
                for name, member in value.items()
                if name in fields and isinstance(member, str)
            )

        def has_required(choice: JsonObject) -> bool:
            return all(name in value for name in choice.get("required", ()))

        def knows_all(choice: JsonObject) -> bool:
            return all(name in choice.get("properties", ()) for name in value)

        def has_types(choice: JsonObject) -> bool:
            fields = choice.get("properties", {})
            given = (each for each in value.items() if each[0] in fields and each[1] is not None)
            return all(
                has_type(member, types_of(self._schemas.read(fields[name])))
                for name, member in given
            )

        for test in (has_tags, has_required, knows_all, has_types):
            if len(choices) > 1:
                choices = list(filter(test, choices)) or choices
        return choices


def _convert(value: Any, types: list[str]) -> Any:
    # A number given for text may have lost digits already, as 1.10 and 007 do.
    if not isinstance(value, str):
        types = [name for name in types if name != "string"] or ["null"]
    converted = convert(value, types)
    is_inexact = type(converted) is float and abs(converted) >= 2**53
    if is_inexact and "integer" in types and "number" not in types:
        raise Refusal(
            f"Nothing was sent: {converted} may have lost digits. "
            "Write a large integer in full, with no point or exponent."
        )
    _refuse_if_deep(converted)
    return converted


def _mend_case(value: str, choices: list[JsonObject]) -> str:
    if not all("enum" in choice for choice in choices):
        return value
    allowed = [each for choice in choices for each in choice["enum"] if isinstance(each, str)]
    alike = {each for each in allowed if each.casefold() == value.casefold()}
    return alike.pop() if len(alike) == 1 else value


def _takes_null(choice: JsonObject) -> bool:
    is_typed_so = has_type(None, types_of(choice)) and None in choice.get("enum", [None])
    return "nullable" in choice or is_typed_so


def apply_alias(
    value: Any, path: tuple[str, ...], alias: Mapping[Any, Any] | Callable[[Any], Any]
) -> Any:
    """A copy of `value` in which what lies at `path`, or each item there, is translated."""
    if isinstance(value, list):
        return [apply_alias(item, path, alias) for item in value]
    if path:
        if not isinstance(value, dict) or value.get(path[0]) is None:
            return value
        return value | {path[0]: apply_alias(value[path[0]], path[1:], alias)}
    if callable(alias):
        return alias(value)
    if isinstance(value, dict):
        return value
    if value in alias:
        return alias[value]
    folded = str(value).strip().casefold()
    return next((new for old, new in alias.items() if str(old).casefold() == folded), value)
