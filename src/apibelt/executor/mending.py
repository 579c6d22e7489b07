"""Mends a model's sloppy arguments, but only where there is one way to read them."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from apibelt.core import jsontext
from apibelt.core.errors import Refusal
from apibelt.core.jsontext import JsonObject
from apibelt.openapi.keywords import convert, has_type, types_of
from apibelt.openapi.schemas import Schemas
from apibelt.openapi.signature import Signature

MAX_ARGUMENT_BYTES = 50_000_000

_FENCE = re.compile(r"```[a-zA-Z]*(.*)```", re.DOTALL)
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*[}\]])', re.DOTALL)
_MAX_CHOICES = 200


def parse_arguments(given: object) -> tuple[JsonObject, bytes]:
    """A private copy of the arguments, and the JSON it was read from."""
    try:
        text = (given.strip() or "{}").encode() if isinstance(given, str) else _encode(given)
        if len(text) > MAX_ARGUMENT_BYTES:
            raise Refusal(f"The arguments pass the limit of {MAX_ARGUMENT_BYTES // 10**6} MB.")
        try:
            arguments = jsontext.decode(text)
        except jsontext.NOT_JSON:
            arguments = jsontext.decode(_tidy(text.decode()))
        if isinstance(arguments, str):  # encoded twice
            arguments = jsontext.decode(arguments)
    except (*jsontext.NOT_JSON, TypeError) as error:
        raise Refusal(
            f"Nothing was sent: the arguments are not valid JSON ({error}). "
            "Call again with one complete JSON object."
        ) from None
    if not isinstance(arguments, dict | None):
        raise Refusal("Nothing was sent: the arguments must be a JSON object of names and values.")
    return arguments or {}, text


def _encode(given: object) -> bytes:
    return jsontext.encode(dict(given) if isinstance(given, Mapping) else given)


def _tidy(text: str) -> str:
    """Drops a code fence and trailing commas. It never closes anything that was left open."""
    fenced = _FENCE.fullmatch(text)
    return _STRING_OR_TRAILING_COMMA.sub(
        lambda found: found[1] or "", fenced[1] if fenced else text
    )


def mend(arguments: JsonObject, signature: Signature) -> JsonObject:
    schemas, offered = signature.schemas, signature.offered
    mended = {
        name: _mend(value, offered[name], schemas) if name in offered else value
        for name, value in arguments.items()
        if value is not None or name in signature.required
    }
    if signature.body and "body" in offered and isinstance(body := mended.get("body", {}), dict):
        choices = _choices(offered["body"], schemas)
        fields = {name for choice in choices for name in choice.get("properties", ())}
        strays = [name for name in arguments if name in fields - {*offered, *body}]
        if strays:
            body |= {name: mended.pop(name, None) for name in strays}
            mended["body"] = _mend(body, offered["body"], schemas)
    return mended


def _mend(value: Any, schema: JsonObject, schemas: Schemas) -> Any:
    choices = _choices(schema, schemas)
    fits = any(has_type(value, types_of(choice)) for choice in choices)
    if not fits and isinstance(value, str | float):
        value = convert(value, [name for choice in choices for name in types_of(choice)])
    choices = [choice for choice in choices if has_type(value, types_of(choice))]
    if isinstance(value, str):
        return _mend_case(value, choices)
    if isinstance(value, list) and len(choices) == 1 and "items" in choices[0]:
        items = schemas.read(choices[0]["items"])
        return (
            value
            if "prefixItems" in choices[0]
            else [_mend(item, items, schemas) for item in value]
        )
    if isinstance(value, dict):
        choices = _narrow(value, choices, schemas)
        return _mend_object(value, choices[0], schemas) if len(choices) == 1 else value
    return value


def _mend_object(value: JsonObject, schema: JsonObject, schemas: Schemas) -> JsonObject:
    fields, others = schema.get("properties", {}), schema.get("additionalProperties", True)
    mended = {}
    for name, member in value.items():
        field = schemas.read(fields.get(name, others))
        is_absent = member is None and name in fields and name not in schema.get("required", ())
        if not is_absent or _takes_null(field, schemas):
            mended[name] = _mend(member, field, schemas)
    return mended


def _mend_case(value: str, choices: list[JsonObject]) -> str:
    if not all("enum" in choice for choice in choices):
        return value
    allowed = [each for choice in choices for each in choice["enum"] if isinstance(each, str)]
    alike = {each for each in allowed if each.casefold() == value.casefold()}
    return alike.pop() if len(alike) == 1 else value


def _choices(schema: JsonObject, schemas: Schemas) -> list[JsonObject]:
    """The schema's alternatives, each with what its parent says of all of them."""
    choices, pending = [], [schema]
    for choice in pending:
        if "anyOf" not in choice:
            if "type" not in choice and "properties" in choice:
                choice = {**choice, "type": "object"}
            choices.append(choice)
        elif len(pending) < _MAX_CHOICES:
            shared = {key: value for key, value in choice.items() if key != "anyOf"}
            pending += [schemas.merge([shared, schemas.read(part)]) for part in choice["anyOf"]]
    return choices or [{}]


def _narrow(value: JsonObject, choices: list[JsonObject], schemas: Schemas) -> list[JsonObject]:
    def has_required(choice: JsonObject) -> bool:
        return all(name in value for name in choice.get("required", ()))

    def has_tags(choice: JsonObject) -> bool:
        fields = choice.get("properties", {})
        return all(
            member in schemas.read(fields[name]).get("enum", [member])
            for name, member in value.items()
            if name in fields and isinstance(member, str)
        )

    def knows_all(choice: JsonObject) -> bool:
        return all(name in choice.get("properties", ()) for name in value)

    for test in (has_tags, has_required, knows_all):
        if len(choices) > 1:
            choices = list(filter(test, choices)) or choices
    return choices


def _takes_null(schema: JsonObject, schemas: Schemas) -> bool:
    return any(
        "nullable" in choice
        or (has_type(None, types_of(choice)) and None in choice.get("enum", [None]))
        for choice in _choices(schema, schemas)
    )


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
