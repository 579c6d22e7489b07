"""An operation's arguments as a model names them, with the user's rule applied."""

import re
from collections.abc import Callable, Collection
from typing import Any

from apibelt.converters.tools.names import name_parameters
from apibelt.core.json import JsonObject
from apibelt.core.rules import Rule
from apibelt.openapi.document import Operation
from apibelt.openapi.model import Parameter, Scheme
from apibelt.openapi.schemas.keywords import convert, is_sample_of, types_of
from apibelt.openapi.schemas.reader import AlreadyRead

_IDEMPOTENCY_KEY = re.compile(r"idempoten|^paypal-request-id$", re.IGNORECASE)


class Signature:
    """Raises `Error` if the operation is too broken to call."""

    def __init__(self, operation: Operation, rule: Rule, given_headers: Collection[str]) -> None:
        self.document = operation.document
        self.schemas = operation.document.schemas
        self.body = operation.inputs.body
        self._operation = operation
        self.parameters = name_parameters(operation.inputs.parameters, self.body is not None)
        """Everything that can be sent, by argument name."""
        self.offered: dict[str, JsonObject] = {}
        """The schema of each argument that a model may give, already read."""
        self.required: list[str] = []
        self.defaults: JsonObject = {}
        """For required parameters that a model may leave out."""
        self.fixed: dict[tuple[str, ...], Any] = {}
        self.idempotency_header = rule.idempotency_header
        for name, parameter in self.parameters.items():
            if not (parameter.carries_token and _takes_bearer(operation)):
                self._offer(name, parameter, given_headers)
        if self.body:
            if self.body.described is None:
                self.body.described = self._described(self.body.schema, self.body.description)
            self.offered["body"] = self.body.described
            self.required += ["body"] * self.body.required
        if rule.fixed or rule.allowed:
            self._apply(rule)

    @property
    def security(self) -> list[tuple[Scheme, ...]] | None:
        """The operation's alternatives, each with the keys that it demands as parameters."""
        declared, demanded = self._operation.security, self._operation.inputs.credentials
        if declared is None or not demanded:
            return declared
        merged = (
            {(each.location, each.parameter.lower()): each for each in (*demanded, *own)}
            for own in declared or [()]
        )
        return [tuple(each.values()) for each in merged]

    def credential_names(self, location: str) -> set[str]:
        schemes = self.document.schemes.values()
        return {scheme.parameter for scheme in schemes if scheme.location == location}

    def path_to(self, name: str) -> tuple[str, ...] | None:
        """Where a rule's `symbol`, `filter[id]` or `body.currency` lies in the arguments."""
        if name in self.parameters:
            return (name,)
        for argument, parameter in self.parameters.items():
            if parameter.name == name:
                return (argument,)
        arguments = AlreadyRead(properties=self.offered)
        for path in (tuple(name.split(".")), ("body", name)):
            if path in self.fixed or self._holds(arguments, path):
                return path
        return None

    def _offer(self, name: str, parameter: Parameter, given_headers: Collection[str]) -> None:
        is_required = parameter.required
        if parameter.location == "header":
            if parameter.name.lower() in given_headers:
                return
            if _IDEMPOTENCY_KEY.search(parameter.name):
                self.idempotency_header, is_required = parameter.name, False
        schema = parameter.described
        if schema is None:
            schema = self._described(parameter.schema, parameter.description)
            if is_sample_of(parameter.example, schema):
                schema["examples"] = [parameter.example]
            if not parameter.name.isascii():
                schema["description"] = f"{parameter.name}: {schema.get('description', '')}"
        self.offered[name] = parameter.described = schema
        if not is_required:
            return
        if schema.get("default", "") != "":
            self.defaults[name] = schema["default"]
        elif len(schema.get("enum", ())) == 1:
            self.defaults[name] = schema["enum"][0]
        else:
            self.required.append(name)

    def _described(self, node: Any, description: str) -> JsonObject:
        schema = AlreadyRead(self.schemas.read(node))
        schema.pop("readOnly", None)
        if description:
            schema["description"] = description
        return schema

    def _apply(self, rule: Rule) -> None:
        for name, values in rule.allowed.items():
            if (path := self.path_to(name)) and path[0] in self.offered:
                self._change(path, lambda field, values=values: self._limit(field, values))
                if path[0] in self.defaults and self.defaults[path[0]] not in values:
                    del self.defaults[path[0]]
                    self.required.append(path[0])
        for path, value in [(self.path_to(name), value) for name, value in rule.fixed.items()]:
            if path:
                self.fixed[path] = value
                self._change(path, lambda _: None)

    def _limit(self, node: Any, values: list[Any]) -> JsonObject:
        field = self.schemas.read(node)
        kept: JsonObject = {key: field[key] for key in ("type", "description") if key in field}
        for choice in (field, *map(self.schemas.read, field.get("anyOf", ()))):
            if "array" in types_of(choice) and not isinstance(values[0], list):
                return AlreadyRead(
                    kept, type="array", items=self._limit(choice.get("items"), values)
                )
        return AlreadyRead(kept, enum=[convert(value, types_of(field)) for value in values])

    def _change(self, path: tuple[str, ...], change: Callable[..., JsonObject | None]) -> None:
        root = AlreadyRead(properties=self.offered, required=self.required)
        changed = self._changed(root, path, change)
        self.offered, self.required = changed["properties"], changed["required"]

    def _changed(
        self, node: Any, path: tuple[str, ...], change: Callable[..., Any], depth: int = 0
    ) -> JsonObject:
        """A copy of a schema in which `change` has replaced the field at `path`, or removed it."""
        schema = AlreadyRead(self.schemas.read(node))
        schema.pop("identity", None)
        if "anyOf" in schema and depth < 3:
            schema["anyOf"] = [
                self._changed(part, path, change, depth + 1) for part in schema["anyOf"]
            ]
        if "items" in schema and depth < 3:
            schema["items"] = self._changed(schema["items"], path, change, depth + 1)
        if path[0] in schema.get("properties", ()):
            fields = schema["properties"] = dict(schema["properties"])
            old = fields[path[0]]
            fields[path[0]] = self._changed(old, path[1:], change) if path[1:] else change(old)
            if fields[path[0]] is None:
                del fields[path[0]]
                schema["required"] = [
                    name for name in schema.get("required", ()) if name != path[0]
                ]
        return schema

    def _holds(self, node: Any, path: tuple[str, ...], depth: int = 0) -> bool:
        if not path:
            return True
        schema = self.schemas.read(node)
        if path[0] in schema.get("properties", ()):
            return self._holds(schema["properties"][path[0]], path[1:])
        inner = [*schema.get("anyOf", ()), schema.get("items")] if depth < 3 else []
        return any(self._holds(part, path, depth + 1) for part in filter(None, inner))


def _takes_bearer(operation: Operation) -> bool:
    return any(scheme.kind == "bearer" for each in operation.security or () for scheme in each)
