"""Describes a Python function from its signature and docstring, and calls it with JSON data."""

import inspect
import sys
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import docstring_parser
import pydantic
from propcache.api import cached_property
from pydantic_core import to_jsonable_python

from apibelt.core import json
from apibelt.core.concurrency import in_thread
from apibelt.core.errors import Error, Refusal
from apibelt.core.json import JsonObject, as_object
from apibelt.discovery.registered.endpoint import schema_of
from apibelt.openapi.schemas.navigate import FILE


class Function:
    """A Python function as a tool. A pydantic model or JSON Schema may replace its signature."""

    def __init__(self, function: Callable[..., Any], parameters: Any) -> None:
        inner = function.func if isinstance(function, partial) else function
        self.name: str = getattr(inner, "__name__", type(inner).__name__)
        routine = inspect.unwrap(inner if inspect.isroutine(inner) else type(inner).__call__)
        if inspect.isasyncgenfunction(routine):
            raise Error(f"Cannot register {self.name}: an async generator has no one result.")
        docstring = docstring_parser.parse(inspect.getdoc(inner) or "")
        self.description = docstring.description
        self._function = function
        self._keywords: dict[str, str] = {}
        """Each parameter's name, by its field in `model`."""
        try:
            self.model = self._model_of(routine) if parameters is None else parameters
            self.schema = schema_of(self.model)
        except (NameError, ValueError, pydantic.PydanticUserError) as error:
            cause = str(error).partition("\n")[0][:200]
            raise Error(f"Cannot describe {self.name} ({cause}). Pass parameters=.") from None
        if isinstance(self.model, type) and self._model_parameter:
            # The function can tell a null from a field that is not set, so both must reach it.
            for field in self.schema["properties"].values():
                if as_object(field).get("default", ...) is None:
                    del field["default"]
        _offer_files(self.schema)
        for each in docstring.params:
            field = self.schema["properties"].get(each.arg_name)
            if isinstance(field, dict) and each.description:
                field.setdefault("description", each.description)

    async def call(self, arguments: JsonObject) -> Any:
        if isinstance(self.model, type):
            checked = as_model(self.model, arguments)
            arguments = {self._keywords.get(key, key): value for key, value in checked}
            if self._model_parameter:
                arguments = {self._model_parameter: checked}
        call = partial(self._function, **arguments)
        value = call() if inspect.iscoroutinefunction(call) else await in_thread(call)
        value = await value if inspect.isawaitable(value) else value
        if isinstance(value, bytes):
            return value
        data = to_jsonable_python(value, fallback=str, bytes_mode="base64", inf_nan_mode="null")
        return json.well_formed(data)

    @cached_property
    def _model_parameter(self) -> str | None:
        """The function's only parameter, if that takes the whole model."""
        names = list(inspect.signature(self._function).parameters.values())
        is_whole = len(names) == 1 and names[0].annotation in (self.model, self.model.__name__)
        return names[0].name if is_whole else None

    def _model_of(self, routine: Any) -> type[pydantic.BaseModel]:
        module = sys.modules.get(getattr(routine, "__module__", ""), sys)
        scope = getattr(routine, "__globals__", vars(module))
        fields: dict[str, Any] = {}
        for place, each in enumerate(inspect.signature(self._function).parameters.values()):
            if each.kind is each.POSITIONAL_ONLY:
                raise Error(f"Cannot register {self.name}: {each.name} is positional-only.")
            is_bound = each.name in getattr(self._function, "keywords", ())
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) or is_bound:
                continue
            # Each hint is resolved alone, so that a return hint that fails does no harm.
            written = SimpleNamespace(
                __annotations__={"it": Any if each.annotation is each.empty else each.annotation}
            )
            hint = get_type_hints(written, scope, include_extras=True)["it"]
            named: Any = Annotated[hint, pydantic.Field(alias=each.name)]
            # Fields are numbered, since pydantic reserves names such as `json` and `model_config`.
            fields[f"field_{place}"] = named, ... if each.default is each.empty else each.default
            self._keywords[f"field_{place}"] = each.name
        return pydantic.create_model("Arguments", **fields)


def as_model(model: Any, arguments: JsonObject) -> Any:
    """Runs a pydantic model's own validators, which no JSON Schema can express."""
    try:
        # Only from JSON does a strict model take a date as text, but JSON has no bytes, and
        # pydantic would round a long number as it reads it.
        if _is_json(arguments):
            return model.model_validate_json(json.encode(arguments))
        return model.model_validate(arguments)
    except pydantic.ValidationError as error:
        lines = [
            f"- {'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}"
            for each in error.errors()
        ]
        heading = "Nothing was sent: the arguments are not valid."
        raise Refusal("\n".join([heading, *lines])) from None


def _is_json(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_json, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, bytes | Decimal)


def _offer_files(node: Any) -> None:
    """Changes a schema so that each `bytes` in it takes a file as well as text."""
    for part in node if isinstance(node, list) else as_object(node).values():
        _offer_files(part)
    if as_object(node).get("format") == "binary" and node.get("type") == "string":
        node["anyOf"] = [{key: node.pop(key) for key in ("type", "format")}, FILE]
