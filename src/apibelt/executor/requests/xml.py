"""Writes a body as XML, following the schema's `xml` hints."""

from typing import Any

from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject, as_object, as_text, scalar_text
from apibelt.openapi.schemas.reader import Schemas, name_in


def to_xml(value: Any, node: Any, schemas: Schemas, charset: str, name: str = "root") -> str:
    import xmltodict

    schema = _read(node, schemas)
    if reference := as_text(as_object(node).get("$ref")):
        name = name_in(reference)
    document: JsonObject = {}
    # A schema with no name and one field is often that field's element itself.
    may_be_wrapper = not (reference or "xml" in schema or len(schema.get("properties", ())) > 1)
    if may_be_wrapper and [type(each) for each in as_object(value).values()] == [dict]:
        document = _content(value, schema, schemas)
    else:
        name = schema["identity"].name if "identity" in schema and not reference else name
        _put(document, name, value, schema, schemas, must_wrap=True)
    try:
        return str(xmltodict.unparse(document, encoding=charset))
    except (ValueError, LookupError) as error:
        raise Refusal(f"Nothing was sent: the body cannot be written as XML ({error}).") from None


def _read(node: Any, schemas: Schemas) -> JsonObject:
    """A choice between one schema and null is that schema."""
    schema = schemas.read(node)
    choices = [
        each for each in map(schemas.read, schema.get("anyOf", ())) if each.get("type") != "null"
    ]
    return (
        choices[0] | {key: schema[key] for key in schema.keys() & {"xml"}}
        if len(choices) == 1
        else schema
    )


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
    elif kind == "none" and isinstance(value, dict):
        parent |= _content(value, schema, schemas)
    elif isinstance(value, list):
        items = _read(schema.get("items"), schemas)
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
            _put(element, name, value[name], _read(fields.get(name), schemas), schemas)
    return element
