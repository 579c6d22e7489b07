"""Writes a body as XML, following the schema's `xml` hints."""

from typing import Any

import xmltodict

from apibelt.core.errors import Refusal
from apibelt.core.jsontext import JsonObject, as_text, scalar_text
from apibelt.openapi.schemas import Schemas


def to_xml(value: Any, node: Any, schemas: Schemas, charset: str) -> str:
    schema = schemas.read(node)
    name = schema["identity"].name if "identity" in schema else "root"
    document: JsonObject = {}
    is_own_root = (
        isinstance(value, dict) and len(value) == 1 and not schema.keys() & {"identity", "xml"}
    )
    if is_own_root and isinstance(next(iter(value.values())), dict):
        document = _content(value, schema, schemas)
    else:
        _put(document, name, value, schema, schemas, must_wrap=True)
    try:
        return str(xmltodict.unparse(document, encoding=charset))
    except (ValueError, LookupError) as error:
        raise Refusal(f"Nothing was sent: the body cannot be written as XML ({error}).") from None


def _put(
    parent: JsonObject,
    name: str,
    value: Any,
    schema: JsonObject,
    schemas: Schemas,
    *,
    must_wrap: bool = False,
) -> None:
    """Adds a value to its parent element, in xmltodict's notation."""
    hints = schema.get("xml", {})
    kind, prefix = hints.get("nodeType"), as_text(hints.get("prefix"))
    tag = (f"{prefix}:" if prefix else "") + (as_text(hints.get("name")) or name)
    namespace = as_text(hints.get("namespace"))
    xmlns = {f"@xmlns:{prefix}".rstrip(":"): namespace} if namespace else {}
    if hints.get("attribute") is True or kind == "attribute":
        parent |= {f"@{tag}": scalar_text(value), **(xmlns if prefix else {})}
    elif kind in ("text", "cdata"):
        parent["#text"] = scalar_text(value)
    elif isinstance(value, list):
        items = schemas.read(schema.get("items"))
        holder = parent
        if must_wrap or hints.get("wrapped") is True or kind == "element":
            holder = dict(xmlns)
            parent.setdefault(tag, []).append(holder)
            name = (
                items["identity"].name
                if must_wrap and "identity" in items
                else as_text(hints.get("name")) or name
            )
        for item in value:
            _put(holder, name, item, items, schemas)
    elif value is not None:
        parent.setdefault(tag, []).append(xmlns | _content(value, schema, schemas))


def _content(value: Any, schema: JsonObject, schemas: Schemas) -> JsonObject:
    if not isinstance(value, dict):
        return {"#text": scalar_text(value)}
    element: JsonObject = {}
    fields = schema.get("properties", {})
    # In the schema's order, since XML schemas usually demand a sequence.
    for name in [
        *(name for name in fields if name in value),
        *(name for name in value if name not in fields),
    ]:
        if name.startswith(("@", "#")):
            element[name] = scalar_text(value[name])
        elif value[name] is not None:
            _put(element, name, value[name], schemas.read(fields.get(name)), schemas)
    return element
