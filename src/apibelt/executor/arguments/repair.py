"""Repairs a model's arguments where they have only one reading, and notes what it cannot send."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from apibelt.converters.tools.signature import TYPE_FIELDS, Signature
from apibelt.core import json
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject, JsonPath
from apibelt.executor.arguments.parse import MAX_ARGUMENT_NESTING, TOO_DEEP, read_json
from apibelt.openapi.parse import as_bool
from apibelt.openapi.schemas.keywords import convert, has_type
from apibelt.openapi.schemas.navigate import FILE, Shape

_SHOWN_OF_A_FILE = frozenset({*FILE["properties"], "size", "sha256"})


class Repair:
    """The repairs of one call. A value changes only in ways that suit all it may be meant for."""

    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        self._trusts_schema = signature.rule.validate
        self.left_out: dict[JsonPath, None] = {}
        """Where a null was given that cannot be sent."""
        self.unknown: dict[JsonPath, None] = {}
        """The fields that are sent although the document does not take them."""
        self.filled: dict[JsonPath, Any] = {}

    def apply(self, arguments: JsonObject) -> JsonObject:
        signature, repaired = self._signature, {}
        for name, value in self._with_fields_in_body(arguments).items():
            shape = signature.shape.field(name)
            if value is not None or name in signature.required or name in signature.nullable:
                repaired[name] = self._value(value, shape, (name,))
            elif name in signature.parameters and not (
                signature.method == "CALL" and shape.takes_null  # Its default is None.
            ):
                self.left_out[name,] = None
        return repaired

    def _with_fields_in_body(self, arguments: JsonObject) -> JsonObject:
        """Models often give a body's fields at the top level."""
        offered = self._signature.offered
        if not self._signature.body or arguments.keys() <= offered.keys():
            return arguments
        shape, body = self._signature.shape.field("body"), arguments.get("body")
        body = {} if body is None else _convert(body, ["object"])
        if not isinstance(body, dict):
            return arguments
        strays = (arguments.keys() & shape.fields.keys()) - offered.keys() - body.keys()
        moved = {name: value for name, value in arguments.items() if name in strays}
        rest = {name: value for name, value in arguments.items() if name not in strays}
        return rest | {"body": body | moved} if moved else arguments

    def _value(self, value: Any, shape: Shape, path: JsonPath) -> Any:
        if shape.takes_file and (file := _as_file(value)):
            return file
        if not has_type(value, shape.types):
            converted = _convert(value, shape.types)
            if self._trusts_schema or isinstance(converted, dict | list):
                value = converted
            if self._trusts_schema and not has_type(value, shape.types):
                return value
        if isinstance(value, str):
            return _declared_spelling(value, shape) if self._trusts_schema else value
        if isinstance(value, Decimal):
            return value if self._is_sent_as_text(path) else json.exact_number(str(value))
        if not isinstance(value, (list, dict)):
            return value
        if len(path) > MAX_ARGUMENT_NESTING:
            raise Refusal(TOO_DEEP)
        if isinstance(value, dict):
            return self._object(value, shape, path)
        return [self._value(item, shape.items, (*path, at)) for at, item in enumerate(value)]

    def _object(self, value: JsonObject, union: Shape, path: JsonPath) -> JsonObject:
        shape, repaired = union.fitting(value), {}
        for name, given in value.items():
            field, where = shape.field(name), (*path, name)
            if given is None and self._is_absent(shape, name, where):
                self.left_out[where] = None
                continue
            if "readOnly" in field.schema or (union.lists_all_fields and name not in union.fields):
                self.unknown[where] = None
            repaired[name] = self._value(given, field, where)
        for name in shape.required:
            if name not in value and (default := self._default(shape, name, path)) is not None:
                repaired[name] = self.filled[*path, name] = json.copy(default)
        # .NET's reader takes an object's type only from its first field.
        first = [name for name in ("$id", *shape.tags, *TYPE_FIELDS) if name in repaired]
        return dict.fromkeys(first) | repaired if first else repaired

    def _is_absent(self, shape: Shape, name: str, path: JsonPath) -> bool:
        """Whether a null stands for a field that was left out, as it does in strict mode."""
        body = self._signature.body
        if name in shape.required or self._signature.clears(path):
            return False
        if body and body.kind in ("form", "multipart", "xml") and path[:-1] == ("body",):
            return True
        return name in shape.fields and not shape.field(name).takes_null

    def _default(self, shape: Shape, name: str, path: JsonPath) -> Any:
        """The value to fill in for a required field, if all its alternatives agree on one."""
        first, *rest = (each.get("default") for each in shape.field(name).choices)
        if first in (None, "") or any(each != first for each in rest):
            return None
        if name in TYPE_FIELDS or name in shape.tags:
            return first
        # In a patch, a default would overwrite what is there.
        is_patched = self._signature.method == "PATCH" and all(type(step) is str for step in path)
        is_writable = self._trusts_schema and "readOnly" not in shape.field(name).schema
        return first if is_writable and not is_patched and self._signature.may_fill(name) else None

    def _is_sent_as_text(self, path: JsonPath) -> bool:
        """In a URL or form, a server may tell 1.50 from 1.5, as Slack does with its timestamps."""
        body = self._signature.body
        is_json = body and path[0] == "body" and body.kind == "json"
        return not is_json and self._signature.method != "CALL"


def _convert(value: Any, types: list[str]) -> Any:
    """`value` as one of `types`, or unchanged. No number is made text, as 007 has lost digits."""
    converted = value
    if isinstance(value, str):
        with suppress(*json.NOT_JSON):
            converted = read_json(value.encode())
        if value.isalpha() and as_bool(value) is not None:
            converted = as_bool(value)
        if isinstance(converted, float) and value.endswith(".0"):
            converted = Decimal(value)
    if isinstance(converted, float | Decimal) and "integer" in types and "number" not in types:
        if abs(float(converted)) >= 2**53:
            raise Refusal(
                f"Nothing was sent: {converted} may have lost digits. "
                "Write a large integer in full, with no point or exponent."
            )
        converted = convert(json.exact_number(str(converted)), ["integer"])
    return converted if converted is not None and has_type(converted, types) else value


def _as_file(value: Any) -> JsonObject | None:
    """A file object, also where it was copied from a result along with its size and digest."""
    value = _convert(value, ["object"]) if isinstance(value, str) and value[:1] == "{" else value
    if isinstance(value, dict) and value.keys() == {"file"}:
        value = value["file"]
    if not isinstance(value, dict) or not value.keys() <= _SHOWN_OF_A_FILE:
        return None
    return {name: value[name] for name in FILE["properties"] if value.get(name) is not None}


def _declared_spelling(value: str, shape: Shape) -> str:
    if not shape.enum_texts or value in shape.enum_texts:
        return value
    alike = {each for each in shape.enum_texts if each.casefold() == value.casefold()}
    return alike.pop() if len(alike) == 1 else value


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
        return alias(float(value) if isinstance(value, Decimal) else value)
    if isinstance(value, dict):
        return value
    if value in alias:
        return alias[value]
    folded = str(value).strip().casefold()
    return next((new for old, new in alias.items() if str(old).casefold() == folded), value)
