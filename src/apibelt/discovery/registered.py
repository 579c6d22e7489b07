"""Describes a lone endpoint or a Python function as a one-operation document."""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Annotated, Any, get_type_hints
from urllib.parse import urlsplit

from apibelt.core import jsontext
from apibelt.core.errors import Error, Refusal
from apibelt.core.jsontext import JsonObject, as_list, as_object
from apibelt.core.messages import origin_of
from apibelt.core.threads import in_thread
from apibelt.openapi.document import PATH_VARIABLE, Document
from apibelt.openapi.references import References

Invoke = Callable[[JsonObject], Awaitable[Any]]

_BODY_METHODS = ("POST", "PUT", "PATCH", "QUERY")


def read_definition(definition: Mapping[str, Any]) -> tuple[str | None, str | None, JsonObject]:
    """The name, description and parameters of a hand-written tool definition."""
    function = as_object(definition.get("function")) or definition
    parameters = dict(as_object(function.get("parameters", function.get("input_schema"))))
    # `required` often slips out of `parameters`, where providers silently ignore it.
    required = [*as_list(parameters.get("required")), *as_list(function.get("required"))]
    parameters["required"] = required + as_list(definition.get("required"))
    return function.get("name"), function.get("description"), parameters


def endpoint_document(
    method: str, url: str, name: str | None, description: str | None, parameters: Any
) -> tuple[Document, str]:
    """The document and its base URL. Fields go to the path, else the body or the query."""
    if not re.fullmatch(r"[A-Za-z-]+", method) or not origin_of(url):
        raise Error('register needs a method and a full URL, as in ("GET", "https://host/a/{id}").')
    parts, method = urlsplit(url), method.upper()
    pairs = [pair for pair in parts.query.split("&") if pair]
    in_query = [found[1] for pair in pairs if (found := re.fullmatch(r"([^=]+)=\{\1\}", pair))]
    kept = "&".join(pair for pair in pairs if pair.partition("=")[0] not in in_query)
    path = (parts.path or "/") + (f"?{kept}" if kept else "")
    places = {name: "path" for _, name, _ in PATH_VARIABLE.findall(path)}
    places |= dict.fromkeys(in_query, "query")
    schema = _schema_of(parameters)
    schema["properties"] = {name: {"type": "string"} for name in places} | schema["properties"]
    if method not in _BODY_METHODS:
        places = dict.fromkeys(schema["properties"], "query") | places
    document = _document(method, path, name, description, schema, places)
    return document, f"{parts.scheme}://{parts.netloc}"


def function_document(
    function: Callable[..., Any], name: str | None, description: str | None, parameters: Any
) -> tuple[Document, Invoke]:
    """The document, and how to call the function with arguments by their names in it."""
    import docstring_parser

    docstring = docstring_parser.parse(inspect.getdoc(getattr(function, "func", function)) or "")
    convert: Callable[[JsonObject], JsonObject] = dict
    if parameters is None:
        about = {each.arg_name: each.description for each in docstring.params}
        parameters, convert = _from_signature(function, about)
    name = name or getattr(getattr(function, "func", function), "__name__", "")

    async def invoke(arguments: JsonObject) -> Any:
        from pydantic_core import to_jsonable_python

        call = partial(function, **convert(arguments))
        value = call() if inspect.iscoroutinefunction(function) else await in_thread(call)
        value = await value if inspect.isawaitable(value) else value
        return value if isinstance(value, bytes) else to_jsonable_python(value, fallback=str)

    return local_document(
        name, description or docstring.description, _schema_of(parameters)
    ), invoke


def local_document(name: str, description: str | None, schema: JsonObject) -> Document:
    places = dict.fromkeys(schema["properties"], "query")
    return _document("CALL", f"/{name}", name, description, schema, places)


def _document(
    method: str,
    path: str,
    name: str | None,
    description: str | None,
    schema: JsonObject,
    places: dict[str, str],
) -> Document:
    fields, required = schema["properties"], as_list(schema.get("required"))
    required = required + [key for key in fields if as_object(fields[key]).get("required") is True]
    operation: JsonObject = {"operationId": name, "description": description}
    operation["parameters"] = [
        {"name": key, "in": place, "required": key in required, "schema": fields[key]}
        for key, place in places.items()
    ]
    rest = {key: field for key, field in fields.items() if key not in places}
    if rest or (method in _BODY_METHODS and schema.keys() & {"items", "anyOf", "oneOf", "allOf"}):
        demanded = [key for key in required if key in rest]
        body = {**schema, "properties": rest, "required": demanded, "description": ""}
        content = {"application/json": {"schema": body}}
        operation["requestBody"] = {"required": bool(demanded), "content": content}
    root = {"openapi": "3.2.0", "paths": {path: {"additionalOperations": {method: operation}}}}
    shared = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    return Document(References(root | shared, ""))


def _schema_of(parameters: Any) -> JsonObject:
    if hasattr(parameters, "model_json_schema"):
        parameters = parameters.model_json_schema()
    if not isinstance(parameters, Mapping | None):
        raise Error("parameters must be a pydantic model or a JSON Schema.")
    schema: JsonObject = jsontext.copy(dict(parameters or {}))
    if "$ref" in schema:  # a recursive model
        schema |= as_object(References(schema, "").follow({"$ref": schema.pop("$ref")}))
    if schema and schema.keys().isdisjoint(
        {"type", "properties", "required", "anyOf", "oneOf", "allOf"}
    ):
        raise Error('parameters must be a whole schema: {"type": "object", "properties": {...}}.')
    return schema | {"properties": as_object(schema.get("properties"))}


def _from_signature(
    function: Callable[..., Any], about: Mapping[str, str | None]
) -> tuple[JsonObject, Callable[[JsonObject], JsonObject]]:
    """The arguments' schema, and a converter from JSON to the annotated types."""
    import pydantic

    inner = getattr(function, "func", function)
    try:
        hints = get_type_hints(
            inner if inspect.isroutine(inner) else type(inner).__call__, include_extras=True
        )
        fields: dict[str, Any] = {}
        for place, each in enumerate(inspect.signature(function).parameters.values()):
            if each.kind is each.POSITIONAL_ONLY:
                raise Error(f"Cannot register {inner!r}: {each.name} is positional-only.")
            if each.kind not in (
                each.VAR_POSITIONAL,
                each.VAR_KEYWORD,
            ) and each.name not in getattr(function, "keywords", ()):
                # Numbered, since pydantic reserves names such as `json` and `model_config`.
                annotation: Any = Annotated[
                    hints.get(each.name, Any), pydantic.Field(alias=each.name)
                ]
                fields[f"field_{place}"] = (
                    annotation,
                    ... if each.default is each.empty else each.default,
                )
        model = pydantic.create_model("Arguments", **fields)
        schema = model.model_json_schema()
    except (NameError, ValueError, pydantic.PydanticUserError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise Error(
            f"Cannot describe {inner!r} from its signature ({cause}). Pass parameters=."
        ) from None
    for key, field in schema["properties"].items():
        field.setdefault("description", about.get(key) or "")

    def convert(arguments: JsonObject) -> JsonObject:
        try:
            checked = model.model_validate(arguments)
        except pydantic.ValidationError as error:
            problems = (
                f"- {'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()
            )
            raise Refusal(
                "\n".join(["Nothing was run: the arguments are not valid.", *problems])
            ) from None
        return {
            str(field.alias): getattr(checked, key) for key, field in model.model_fields.items()
        }

    return schema, convert
