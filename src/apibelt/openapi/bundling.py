"""Copies a document and what it refers to into one, for libraries that open references."""

from typing import Any

from apibelt.core import jsontext
from apibelt.core.errors import Error
from apibelt.core.jsontext import JsonObject, as_text
from apibelt.openapi.nodes import as_reference, links_of, mapping_of, objects_in
from apibelt.openapi.references import References

_SECTION = "x-bundled"
# Each of these would let a reader look for something outside the document.
_OUTWARD = ("$id", "$self", "$schema", "$dynamicRef", "$recursiveRef", "jsonSchemaDialect")


def bundle(references: References) -> JsonObject:
    """A copy in which every reference is a fragment. One that leads nowhere still does."""
    root: JsonObject = jsontext.copy(references.root)
    places: dict[str, str] = {}
    section: JsonObject = {}
    pending: list[Any] = [root]

    def place_of(reference: str) -> str:
        if reference not in places:
            name = str(len(places))
            places[reference] = f"#/{_SECTION}/{name}"
            try:
                section[name] = jsontext.copy(references.resolve(reference))
                pending.append(section[name])
            except Error:
                pass
        return places[reference]

    for part in pending:  # grows as it is walked
        for node, _ in objects_in(part):
            for key in _OUTWARD:
                if type(node.get(key)) is str:
                    del node[key]
            for holder, key in links_of(node):
                if not holder[key].startswith("#/"):
                    holder[key] = place_of(holder[key])
            mapping = mapping_of(node)
            mapping |= {value: as_reference(as_text(target)) for value, target in mapping.items()}
    return root | {_SECTION: section} if section else root
