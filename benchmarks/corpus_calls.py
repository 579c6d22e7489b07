"""Calls a tool with generated arguments, and checks that they arrive."""

from urllib.parse import unquote

import jsonschema_rs

from apibelt.executor.arguments.schema import ValidationSchema
from benchmarks.corpus_values import MAX_DEPTH, Values

ATTEMPTS = 12


def call_problems(api, tool, server, chance, counts):
    arguments = valid_arguments(tool, chance)
    if arguments is None:
        counts["calls left out, as no valid arguments were found"] += 1
        return
    if not jsonschema_rs.Draft202012Validator(tool.parameters).is_valid(arguments):
        yield f"the definition forbids the valid arguments {arguments}"
    counts["calls"] += 1
    server.seen.clear()
    result = api.call(tool.name, arguments)
    if result.is_error or len(server.seen) != 1:
        yield f"{result.content} for {arguments}"
    elif missing := list(missing_from(server.last, tool, arguments)):
        yield f"{missing} of {arguments} did not arrive in {server.last}"
    else:
        counts["calls that arrived"] += 1


def valid_arguments(tool, chance):
    """With many optional values at first, and fewer at each attempt."""
    schema = ValidationSchema(tool.signature, MAX_DEPTH)
    for attempt in range(ATTEMPTS):
        arguments = Values(schema.root, chance, 0.7 / 2**attempt).of(schema.root)
        if schema.is_valid(arguments) and is_sendable(tool, arguments):
            return arguments
    return None


def is_sendable(tool, arguments):
    """A schema does not say that a path value cannot be empty or dots."""
    in_path = (name for name, p in tool.signature.parameters.items() if p.location == "path")
    values = [arguments.get(name, "default") for name in in_path]
    has_dots = any({".", ".."} & {*str(value).split("/")} for value in values)
    return not has_dots and all(value not in ("", None, [], {}) for value in values)


def missing_from(seen, tool, arguments):
    if seen.method != tool.method:
        yield "the method"
    for name, parameter in tool.signature.parameters.items():
        value, where = arguments.get(name), parameter.location
        header = {"header": parameter.name, "cookie": "cookie"}.get(where)
        text = seen.headers.get(header, "") if header else seen.target
        is_simple = type(value) in (str, int) and not parameter.style.media_type
        if is_simple and str(value).strip(" /") not in text + unquote(text):
            yield name
    body = tool.signature.body
    if body and "body" in arguments:
        is_upload = body.upload and "multipart" in seen.headers.get("content-type", "")
        is_complete = body.kind != "json" or is_upload or seen.json == arguments["body"]
        if not is_complete or "content-type" not in seen.headers:
            yield "body"
