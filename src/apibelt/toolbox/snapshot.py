"""Every tool at one moment. A change makes a new snapshot, so calls in flight keep the old one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from apibelt.converters.tool import Tool
from apibelt.core.errors import Error, did_you_mean
from apibelt.toolbox.service import Service

if TYPE_CHECKING:
    from apibelt.discovery.search import Index

AUTO_LIST_BYTES = 100_000

_REMEMBERED_REMOVALS = 5000


@dataclass(frozen=True)
class Changes:
    """What a reload or another change did, by tool name. False if nothing happened."""

    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    """Why a source kept its last good tools, by service name or location."""

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed or self.errors)


@dataclass(frozen=True, eq=False)
class Snapshot:
    services: Mapping[str, Service] = field(default_factory=dict)
    tools: Mapping[str, Tool] = field(default_factory=dict)
    removed: tuple[str, ...] = ()
    removed_services: frozenset[str] = frozenset()

    def __iter__(self) -> Iterator[Tool]:
        return (tool for tool in self.tools.values() if not tool.fault)

    def replacing(self, updates: Mapping[str, Service | None]) -> "Snapshot":
        """Tools keep their places and new ones go last, so that providers' prompt caches hold."""
        services = {name: each for name, each in {**self.services, **updates}.items() if each}
        fresh: dict[str, Tool] = {}
        for service in services.values():
            for name in service.tools.keys() & fresh.keys():
                raise Error(
                    f"the tool {name} is in both {fresh[name].service} and {service.name}. "
                    "Pass name= to give one service's tools a prefix."
                )
            fresh |= service.tools
        tools = {name: fresh[name] for name in self.tools if name in fresh} | fresh
        gone = [name for name in (*self.removed, *self.tools) if name not in tools]
        gone_services = frozenset({*self.removed_services, *self.services} - services.keys())
        return Snapshot(services, tools, tuple(gone[-_REMEMBERED_REMOVALS:]), gone_services)

    def changes_from(self, old: "Snapshot", errors: dict[str, str]) -> Changes:
        same_parts: dict[str, bool] = {}
        changed = []
        for name, tool in self.tools.items():
            if (before := old.tools.get(name)) is not None and before is not tool:
                if tool.service not in same_parts:
                    same_parts[tool.service] = tool.operation.document.shares_parts_with(
                        before.operation.document
                    )
                if _differs(tool, before, same_parts[tool.service]):
                    changed.append(name)
        added = [
            name for name, tool in self.tools.items() if name not in old.tools and not tool.fault
        ]
        removed = [
            name for name, tool in old.tools.items() if name not in self.tools and not tool.fault
        ]
        return Changes(added, changed, removed, errors)

    def fits_in_a_list(self, max_tools: int | None) -> bool:
        size = 0
        for count, tool in enumerate(self, start=2):  # `read_result` is listed too
            size += len(tool.parameters_json) + len(tool.description.encode()) + 100
            if size > AUTO_LIST_BYTES or count > (max_tools or count):
                return False
        return True

    def search(self, query: str, limit: int) -> list[Tool]:
        hits = self.index.search(query, limit)
        if any(tool.fault for tool in hits):
            hits = [tool for tool in self.index.search(query, limit * 3) if not tool.fault]
        return hits[:limit]

    @cached_property
    def index(self) -> "Index[Tool]":
        from apibelt.discovery.search import Index

        return Index(list(self.tools.values()))

    def why_unknown(self, name: str) -> str:
        if tool := self.tools.get(name):
            return f"The tool {name} cannot be used: {tool.fault}."
        what = "was removed" if name in self.removed else "does not exist"
        hint = did_you_mean(name, self.tools, 3) or " Use one of the listed tools."
        return f"The tool {name[:100]} {what}.{hint}"


def _differs(new: Tool, old: Tool, has_same_parts: bool) -> bool:
    """Whether a model would see it differently, or its requests would go elsewhere."""
    if has_same_parts and (new.path, new.rule, new.operation.item) == (
        old.path,
        old.rule,
        old.operation.item,
    ):
        return new.method != old.method
    if new.fault or old.fault:
        return new.fault != old.fault
    return _traits(new) != _traits(old)


def _traits(tool: Tool) -> tuple[object, ...]:
    operation, body = tool.operation, tool.signature.body
    wire = [(each.name, each.location, each.style) for each in tool.signature.parameters.values()]
    route = tool.method, tool.path, operation.servers, operation.security, body and body.media_type
    return tool.description, tool.parameters_json, tool.risk, route, wire
