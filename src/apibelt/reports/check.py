"""How well a service's document turns into tools, and what its owner could do about it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from apibelt.converters.tools.descriptions import weakness
from apibelt.converters.tools.risk import risk_of_method
from apibelt.converters.tools.tool import Tool
from apibelt.core import json
from apibelt.core.errors import Error
from apibelt.core.json import JsonObject
from apibelt.executor.arguments.schema import MAX_SCHEMAS
from apibelt.net.urls import shown
from apibelt.openapi.conformance import document_problems
from apibelt.openapi.document import Document, Operation
from apibelt.openapi.nodes import pointers_to
from apibelt.openapi.references import References
from apibelt.openapi.schemas.expand import NESTING
from apibelt.openapi.schemas.navigate import BRANCHING, is_tangled, subschemas
from apibelt.openapi.schemas.reader import Schemas
from apibelt.reports.merge_hints import merge_rules
from apibelt.toolbox import Toolbox

# openapi-core takes about a second for each megabyte.
QUICK_VERDICT_BYTES = 8_000_000

_LARGEST_SHOWN = 5
_RISKS = ("read", "write", "destructive")

Progress = Callable[[list[Tool], str], Iterator[Tool]]
"""Yields the tools, while it shows how far the step with this label has come."""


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


@dataclass(frozen=True)
class Checkup:
    service: str
    tools: int
    mended: list[dict[str, str]]
    weak_descriptions: dict[str, str]
    """The reason, by tool name."""
    total_bytes: int
    largest: dict[str, int]
    risks: dict[str, int]
    raised_risks: dict[str, str]
    """The tools whose risk is not the usual one for their method."""
    merge_rules: JsonObject
    openapi_core: list[str]
    """Empty if it accepts the document."""


def check_services(toolbox: Toolbox, progress: Progress, *, thorough: bool) -> Iterator[Checkup]:
    """With `thorough`, openapi-core also reads large documents."""
    services: dict[str, list[Tool]] = {}
    for tool in toolbox:
        services.setdefault(tool.service, []).append(tool)
    for name, tools in services.items():
        document = tools[0].operation.document
        measured = progress(tools, f"Converting {name}")
        sizes = Counter({tool.name: len(json.encode(tool.definition())) for tool in measured})
        flaws = flaws_of(document, (tool.operation for tool in progress(tools, "Finding flaws")))
        yield Checkup(
            service=name,
            tools=len(tools),
            mended=[flaw._asdict() for flaw in flaws],
            weak_descriptions={
                tool.name: reason
                for tool in tools
                if not tool.custom_description and (reason := weakness(tool.operation))
            },
            total_bytes=sizes.total(),
            largest=dict(sizes.most_common(_LARGEST_SHOWN)),
            risks={risk: sum(tool.risk == risk for tool in tools) for risk in _RISKS},
            raised_risks={
                tool.name: tool.risk for tool in tools if tool.risk != risk_of_method(tool.method)
            },
            merge_rules=merge_rules(tools),
            openapi_core=_verdict(document, thorough),
        )


def _verdict(document: Document, thorough: bool) -> list[str]:
    if thorough or len(json.encode(document.root)) <= QUICK_VERDICT_BYTES:
        return document_problems(document)
    return ["Not checked: a document this large takes long; pass --thorough."]
