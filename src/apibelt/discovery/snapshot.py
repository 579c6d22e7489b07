"""Every tool at one moment. A change makes a new snapshot, so calls in flight keep the old one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING

from propcache.api import cached_property

from apibelt.converters.tools.tool import Tool
from apibelt.core.concurrency import collector_paused, importing
from apibelt.core.errors import Error, did_you_mean
from apibelt.discovery.service import Service

if TYPE_CHECKING:
    from apibelt.discovery.search import Index

_REMEMBERED_REMOVALS = 5000


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The services and tools that a turn works with, and the names of those that have gone."""

    services: Mapping[str, Service] = field(default_factory=dict)
    tools: Mapping[str, Tool] = field(default_factory=dict)
    removed: tuple[str, ...] = ()
    removed_services: frozenset[str] = frozenset()
    _parts: dict[str, "Snapshot"] = field(default_factory=dict, init=False)

    def __iter__(self) -> Iterator[Tool]:
        return (tool for tool in self.tools.values() if not tool.problem)

    def replacing(self, updates: Mapping[str, Service | None]) -> "Snapshot":
        """Tools keep their places and new ones go last, so that providers' prompt caches hold."""
        services, tools = dict(self.services), dict(self.tools)
        updates = {name: each for name, each in updates.items() if each is not services.get(name)}
        leaving = {tool for name in updates if name in services for tool in services[name].tools}
        for name, service in updates.items():
            if service is None:
                del services[name]
                continue
            for tool in service.tools.keys() & tools.keys():
                if tool not in leaving:
                    raise Error(
                        f"The tool {tool} is in both {tools[tool].service} and {name}. "
                        "Pass name= to give one service's tools a prefix."
                    )
            leaving.difference_update(service.tools)
            services[name] = service
            tools |= service.tools
        for tool in leaving:
            del tools[tool]
        removed = (*self.removed, *sorted(leaving))[-_REMEMBERED_REMOVALS:]
        gone = {name for name, service in updates.items() if service is None}
        return Snapshot(services, tools, removed, self.removed_services.difference(updates) | gone)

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
    def index(self) -> "Index":
        with importing:
            from apibelt.discovery.search import Index

        with collector_paused():
            return Index(list(self.tools.values()))

    def why_unknown(self, name: str) -> str:
        if tool := self.tools.get(name):
            return f"The tool {name} cannot be used: {tool.problem}."
        what = "was removed" if name in self.removed else "does not exist"
        hint = did_you_mean(name, self._spelt_like(name), 3) or " Use one of the listed tools."
        return f"The tool {name[:100]} {what}.{hint}"

    def _spelt_like(self, name: str) -> list[str]:
        """A few candidates by their rarest letter triples, since comparing with all takes long."""
        sharing = filter(None, map(self._names_by_triple.get, _triples(name[:80])))
        counts = Counter(chain.from_iterable(sorted(sharing, key=len)[:16]))
        near = {each: _triples(each) for each, _ in counts.most_common(12)}
        wanted = set(_triples(name[:80]))
        return sorted(near, key=lambda each: len(wanted.symmetric_difference(near[each])))[:3]

    @cached_property
    def _names_by_triple(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in sorted(self.tools, key=len):
            for triple in _triples(name):
                names[triple].append(name)
        return names


def _triples(name: str) -> list[str]:
    text = f"  {name.lower().replace('_', '').replace('-', '')} "
    return [text[start : start + 3] for start in range(len(text) - 2)]
