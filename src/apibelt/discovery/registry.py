"""Holds the current snapshot, and makes every change to it."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import Any

from apibelt.core.concurrency import Gate, Portal, in_thread
from apibelt.core.errors import Error, did_you_mean
from apibelt.discovery.changes import Changes, Listeners, compare
from apibelt.discovery.service import Service
from apibelt.discovery.snapshot import Snapshot
from apibelt.discovery.sources.source import Source
from apibelt.openapi.model import Skipped

Owner = Source | Service
"""Where services come from. A registered one is its own source."""


class Registry:
    def __init__(self, portal: Portal) -> None:
        self.snapshot = Snapshot()
        self.listeners = Listeners(portal)
        self.follow_config: Callable[[], Awaitable[Changes]] | None = None
        self._owned: dict[Owner, dict[str, Service]] = {}
        self._swapping = threading.RLock()
        self._following_config = Gate()

    @property
    def skipped(self) -> list[Skipped]:
        unread = [each for mount in self._mounts for each in mount.unread]
        return unread + [
            each for service in self.snapshot.services.values() for each in service.skipped
        ]

    async def replace(
        self, old: list[Source], new: list[Source], *, is_reload: bool = False
    ) -> Changes:
        """Takes out some sources and puts in others that are open: all at once, or not at all."""
        wanted: dict[Owner, list[Service]] = {mount: mount.services for mount in new}
        before, after = self._commit(wanted, leaving=[*old])
        for mount in new:
            self.listeners.warn(mount, mount.errors)
        if not (is_reload or self.listeners):  # telling what was added reads every operation
            return Changes()
        return await in_thread(self._announce, before, after)

    def put(self, service: Service) -> None:
        self._announce(*self._commit({service: [service]}))

    def remove(self, name: str) -> None:
        with self._swapping:
            owner = next((each for each in self._owned if name in self._owned[each]), None)
            if owner is None:
                names = self.snapshot.services
                known = did_you_mean(name, names) or f" There is: {', '.join(names) or 'none'}."
                raise Error(f"There is no service {name!r}.{known}")
            if isinstance(owner, Source) and owner.goes_on_without(name):
                kept = [each for each in self._owned[owner].values() if each.name != name]
                swap = self._commit({owner: kept})
            else:
                swap = self._commit({}, leaving=[owner])
        self._announce(*swap)

    async def reload(self) -> Changes:
        of_config = await self._reload_config()
        return sum(await asyncio.gather(*map(self._reload, self._mounts)), of_config)

    async def watch(self, seconds: float) -> None:
        """Each source is followed by itself, so that one which hangs holds up no other."""
        running: dict[object, asyncio.Task[Changes]] = {}
        while True:
            await asyncio.sleep(seconds)
            running = {key: task for key, task in running.items() if not task.done()}
            works: dict[object, Callable[[], Coroutine[Any, Any, Changes]]] = {
                self: self._reload_config
            }
            works |= {mount: partial(self._reload, mount) for mount in self._mounts}
            for key, work in works.items():
                if key not in running:
                    running[key] = asyncio.create_task(work())

    @property
    def _mounts(self) -> list[Source]:
        return [owner for owner in list(self._owned) if isinstance(owner, Source)]

    async def _reload_config(self) -> Changes:
        if self.follow_config is None:
            return Changes()
        async with self._following_config:
            changes = await self.follow_config()
        if self.listeners.warn(self, changes.errors):
            await in_thread(self.listeners.tell, Changes(errors=changes.errors))
        return changes

    async def _reload(self, mount: Source) -> Changes:
        async with mount.reloading:
            await mount.scan()
            errors = mount.errors
            with self._swapping:
                before = self.snapshot
                if mount in self._owned:
                    errors |= self._commit_what_fits(mount)
                after = self.snapshot
        has_news = self.listeners.warn(mount, errors)
        if after is before and not has_news:
            return Changes(errors=errors)
        return await in_thread(self._announce, before, after, errors, has_news)

    def _commit_what_fits(self, mount: Source) -> dict[str, str]:
        """A service whose new version clashes with another keeps its old one."""
        wanted, errors = {service.name: service for service in mount.services}, {}
        current = self._owned[mount]
        try:
            if wanted != current:
                self._commit({mount: list(wanted.values())})
        except Error:
            self._commit({mount: [each for each in current.values() if each.name in wanted]})
            for name, service in wanted.items():
                try:
                    if service is not current.get(name):
                        self._commit({mount: list((self._owned[mount] | {name: service}).values())})
                except Error as error:
                    errors[name] = str(error)
        return errors

    def _commit(
        self, wanted: Mapping[Owner, list[Service]], leaving: Sequence[Owner] = ()
    ) -> tuple[Snapshot, Snapshot]:
        """The one place where the snapshot changes. Returns the one before and the one after."""
        with self._swapping:
            before = self.snapshot
            freed = [name for owner in (*wanted, *leaving) for name in self._owned.get(owner, ())]
            updates: dict[str, Service | None] = dict.fromkeys(freed)
            taken = before.services.keys() - freed
            for service in (each for services in wanted.values() for each in services):
                _claim_name(service, taken)
                updates[service.name] = service
            self.snapshot = before.replacing(updates)
            for owner in leaving:
                self._owned.pop(owner, None)
                self.listeners.warn(owner, {})
            for owner, services in wanted.items():
                self._owned[owner] = {service.name: service for service in services}
            return before, self.snapshot

    def _announce(
        self,
        before: Snapshot,
        after: Snapshot,
        errors: dict[str, str] | None = None,
        has_news: bool = False,
    ) -> Changes:
        changes = compare(before, after, errors or {})
        if has_news or changes.affects_tools:
            self.listeners.tell(changes)
        return changes


def _claim_name(service: Service, taken: set[str]) -> None:
    """A name that came from a document's title may be numbered; one that the user chose may not."""
    base, count = service.name, 1
    if base in taken and (service.prefix or base in service.tools):
        raise Error(f"There is a service {base} already. Remove it, or pass another name=.")
    while service.name in taken:
        count += 1
        service.rename(f"{base}_{count}")
    taken.add(service.name)
