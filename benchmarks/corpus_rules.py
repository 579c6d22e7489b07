"""What must hold for every tool. The document is read afresh here, not by the library's rules."""

import hashlib
import json
import re

from apibelt import Error
from apibelt.converters import formats
from tests.support.provider_rules import MAX_BYTES, violations

CLIENT_HEADERS = {
    *("accept", "accept-encoding", "authorization", "connection", "content-length", "te"),
    *("content-type", "expect", "host", "proxy-authorization", "transfer-encoding", "upgrade"),
}


def tool_problems(tool, counts):
    if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", tool.name):
        yield "the name is not legal"
    # The name, description, size, metaschema, references, and `items` on every array.
    yield from violations("openai", [tool.definition()], strict=False)
    shown = tool.parameters
    parameters, fields = declared_parameters(tool.operation), declared_fields(tool)
    lost = {name for _, name in parameters - offered_parameters(tool, shown)}
    lost |= fields - offered_fields(shown["properties"].get("body", {}), shown)
    names = {name: {} for name in [*(name for _, name in parameters), *fields]}
    if lost and len(json.dumps(names)) > MAX_BYTES:
        counts["tools whose input names alone pass the size limit"] += 1
    elif lost:
        yield f"lost {sorted(lost)}"


def declared_parameters(operation):
    """Without credentials, the client's own headers, and what no request could carry."""
    follow = operation.document.references.follow
    nodes = [*operation.item.get("parameters", ()), *operation.node.get("parameters", ())]
    found = {_key(node["in"], node["name"]) for node in map(follow, nodes)}
    found -= {_key(each.location, each.parameter) for each in operation.document.schemes.values()}
    route = operation.path.partition("#")[0]
    for name in (name for where, name in found if where == "query"):
        route = route.replace(f"{name}={{{name}}}", "")  # one parameter, declared twice
    return {
        (where, name)
        for where, name in found
        if where in ("query", "cookie", "querystring")
        or (where == "path" and f"{name}}}" in route)
        or (where == "header" and name not in CLIENT_HEADERS and re.fullmatch(r"[\w.$*-]+", name))
    }


def offered_parameters(tool, shown):
    """With the other ways to send a bearer token, which count as credentials."""
    return {
        _key(each.location, each.name)
        for name, each in tool.signature.parameters.items()
        if name in shown["properties"] or each.name in ("token", "access_token", "oauth_token")
    }


def declared_fields(tool):
    """The writable top-level fields of the body, in the media type that the tool sends."""
    references, body = tool.operation.document.references, tool.signature.body
    if body is None or body.kind == "binary":
        return set()
    node = tool.operation.node
    content = references.follow(node.get("requestBody", {})).get("content", {})
    parameters = list(map(references.follow, node.get("parameters", ())))
    schemas = [content.get(body.media_type, {}).get("schema")]
    schemas += [each.get("schema") for each in parameters if each["in"] == "body"]
    fields = [
        field
        for part in _parts(schemas, references)
        for field in (part.get("properties") or {}).items()
    ]
    read_only = {
        name
        for name, field in fields
        if any(part.get("readOnly") is True for part in _parts([field], references))
    }
    in_form = {each["name"] for each in parameters if each["in"] == "formData"}
    return {name for name, _ in fields} - read_only | in_form


def offered_fields(schema, root):
    names, pending, seen = set(), [schema], set()
    for part in pending:
        names.update(part.get("properties", ()))
        pending += [*part.get("anyOf", ()), *part.get("allOf", ())]
        if (name := part.get("$ref", "").rpartition("/")[2]) and name not in seen:
            seen.add(name)
            pending.append(root["$defs"][name])
    return names


def _parts(schemas, references):
    """These schemas and all that they refer to or combine, at the same level."""
    seen = set()
    for part in schemas:
        if isinstance(part, dict) and id(part) not in seen:
            seen.add(id(part))
            yield part
            schemas += [each for key in ("allOf", "anyOf", "oneOf") for each in part.get(key, ())]
            try:
                schemas += [references.resolve(part["$ref"])] if "$ref" in part else []
            except Error:
                continue


def _key(where, name):
    return where, name.strip().lower() if where == "header" else name.strip()


class FormatChecker:
    """Checks each distinct schema once: many documents are versions of one another."""

    def __init__(self):
        self._seen = set()

    def problems(self, tools, counts):
        fresh = [tool for tool in tools if self._is_new(tool)]
        counts["distinct schemas checked in every format"] += len(fresh)
        for style in map(formats.named, formats.NAMES):
            step = style.max_tools or 128
            for start in range(0, len(fresh), step):
                request = fresh[start : start + step]
                loose, strict = style.tools(request), style.tools(request, strict=True)
                found = violations(style.name, loose, strict=False)
                found += violations(style.name, strict, strict=True) if strict != loose else []
                yield from (f"{style.name}: {problem}" for problem in found)

    def _is_new(self, tool):
        is_large = len(json.dumps(tool.definition())) > MAX_BYTES / 2
        text = tool.parameters_json + (tool.name + tool.description).encode() * is_large
        digest = hashlib.blake2b(text, digest_size=12).digest()
        is_new = digest not in self._seen
        self._seen.add(digest)
        return is_new
