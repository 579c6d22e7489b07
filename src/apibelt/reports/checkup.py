"""How well a service's document turns into tools, and what its owner could do about it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from apibelt.converters.descriptions import weakness
from apibelt.converters.risk import risk_of_method
from apibelt.converters.tool import Tool
from apibelt.core import jsontext
from apibelt.core.jsontext import JsonObject
from apibelt.executor.contract import document_problems
from apibelt.openapi.document import Document
from apibelt.openapi.flaws import flaws_of
from apibelt.reports.pairing import merge_rules
from apibelt.toolbox.facade import Toolbox

# openapi-core takes about a second for each megabyte.
QUICK_VERDICT_BYTES = 8_000_000

_LARGEST_SHOWN = 5
_RISKS = ("read", "write", "destructive")

Progress = Callable[[list[Tool], str], Iterator[Tool]]
"""Yields the tools, while it shows how far the step with this label has come."""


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
        sizes = Counter({tool.name: len(jsontext.encode(tool.definition())) for tool in measured})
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
    if thorough or len(jsontext.encode(document.root)) <= QUICK_VERDICT_BYTES:
        return document_problems(document)
    return ["Not checked: a document this large takes long; pass --thorough."]
