"""Every tool at one moment. A change makes a new snapshot, so calls in flight keep the old one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from apibelt.converters.tools.tool import Tool
from apibelt.core.concurrency import collector_paused
from apibelt.core.errors import Error, did_you_mean
from apibelt.discovery.service import Service

if TYPE_CHECKING:
    from apibelt.discovery.search import Index

_REMEMBERED_REMOVALS = 5000


@dataclass(frozen=True, eq=False)
class Snapshot:
    services: Mapping[str, Service] = field(default_factory=dict)
    tools: Mapping[str, Tool] = field(default_factory=dict)
    removed: tuple[str, ...] = ()
    removed_services: frozenset[str] = frozenset()
    _parts: dict[str, "Snapshot"] = field(default_factory=dict, init=False)

    def __iter__(self) -> Iterator[Tool]:
        return (tool for tool in self.tools.values() if not tool.problem)

    def replacing(self, updates: Mapping[str, Service | None]) -> "Snapshot":
        """Tools keep their places and new ones go last, so that providers' prompt caches hold."""
        services = {name: each for name, each in {**self.services, **updates}.items() if each}
        fresh: dict[str, Tool] = {}
        for service in services.values():
            for name in service.tools.keys() & fresh.keys():
                raise Error(
                    f"The tool {name} is in both {fresh[name].service} and {service.name}. "
                    "Pass name= to give one service's tools a prefix."
                )
            fresh |= service.tools
        tools = {name: fresh[name] for name in self.tools if name in fresh} | fresh
        gone = [name for name in (*self.removed, *self.tools) if name not in tools]
        gone_services = frozenset({*self.removed_services, *self.services} - services.keys())
        return Snapshot(services, tools, tuple(gone[-_REMEMBERED_REMOVALS:]), gone_services)

    def only(self, service: str) -> "Snapshot":
        """One service's tools. It is kept, so that its index is built once."""
        if len(self.services) == 1:
            return self
        found = self.services[service]
        return self._parts.setdefault(service, Snapshot({service: found}, found.tools))

    def search(self, query: str, limit: int) -> list[Tool]:
        hits = self.index.search(query, limit)
        if any(tool.problem for tool in hits):
            hits = [tool for tool in self.index.search(query, limit * 3) if not tool.problem]
        return hits[:limit]

    @cached_property
    def index(self) -> "Index[Tool]":
        from apibelt.discovery.search import Index

        with collector_paused():
            return Index(list(self.tools.values()))

    def why_unknown(self, name: str) -> str:
        if tool := self.tools.get(name):
            return f"The tool {name} cannot be used: {tool.problem}."
        what = "was removed" if name in self.removed else "does not exist"
        hint = did_you_mean(name, self.tools, 3) or " Use one of the listed tools."
        return f"The tool {name[:100]} {what}.{hint}"
