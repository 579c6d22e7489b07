"""Reads all of a document's inputs, which loading puts off, to list what was mended and where."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from apibelt.core.errors import Error
from apibelt.core.messages import shown
from apibelt.openapi.choices import BRANCHING, is_tangled, subschemas
from apibelt.openapi.document import Document, Operation
from apibelt.openapi.expansion import NESTING
from apibelt.openapi.nodes import pointers_to
from apibelt.openapi.references import References
from apibelt.openapi.schemas import Schemas
from apibelt.openapi.whole import MAX_SCHEMAS


class Flaw(NamedTuple):
    where: str
    """A JSON pointer as a fragment, after the file's URL if that is not the document itself."""
    mending: str


def flaws_of(document: Document, operations: Iterable[Operation]) -> list[Flaw]:
    nodes = []
    for operation in operations:
        with suppress(Error, RecursionError):
            inputs = operation.own_inputs()
            nodes += [each.schema for each in [*inputs.parameters, inputs.body] if each]
    _read_all(nodes, document.schemas)
    return _located(document.references)


def _read_all(nodes: list[Any], schemas: Schemas) -> None:
    note = schemas.references.note
    seen: set[object] = set()
    for node in nodes:  # grows as it is walked
        schema = schemas.read(node)
        key = schema.get("identity") or id(node)
        if key in seen or len(seen) > MAX_SCHEMAS:
            continue
        seen.add(key)
        place = _place_of(node, schemas.references)
        if "pattern" in schema and not schemas.compiles(schema["pattern"]):
            note(place, "a pattern that does not compile is not enforced")
        if not BRANCHING.isdisjoint(schema) and is_tangled(schema, schemas):
            note(place, "branches that loop or multiply were left open")
        nodes += [part for part in subschemas(schema, NESTING) if isinstance(part, dict)]


def _place_of(node: Any, references: References) -> Any:
    """Where a schema's keywords are written."""
    try:
        return references.follow(node) if type(node) is dict and len(node) == 1 else node
    except Error:
        return node


def _located(references: References) -> list[Flaw]:
    mendings: dict[int, list[str]] = {}
    for identity, mending in references.mended:
        mendings.setdefault(identity, []).append(mending)
    flaws = []
    for url, data in references.files.items():
        for identity, pointer in pointers_to(set(mendings), data) if mendings else ():
            flaws += [Flaw(f"{shown(url)}#{pointer}", each) for each in mendings.pop(identity)]
    # What is left was put together from several nodes.
    known = {flaw.mending for flaw in flaws}
    others = dict.fromkeys(each for left in mendings.values() for each in left if each not in known)
    return flaws + [Flaw("#", mending) for mending in others]
