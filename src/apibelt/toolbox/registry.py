"""Holds the current snapshot, and makes every change to it: adding, removing and reloading."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from apibelt.core.errors import Error, did_you_mean
from apibelt.core.threads import Gate, Portal, in_thread
from apibelt.openapi.model import Skipped
from apibelt.toolbox.mount import Mount, Update
from apibelt.toolbox.service import Service
from apibelt.toolbox.snapshot import Changes, Snapshot

Listener = Callable[[Changes], Any]

_log = logging.getLogger("apibelt")


class Registry:
    def __init__(self, portal: Portal) -> None:
        self.snapshot = Snapshot()
        self.listeners: list[Listener] = []
        self.mounts: list[Mount] = []
        self.before_reload: Callable[[], Awaitable[dict[str, str]]] | None = None
        """Brings the mounts in line with a config file, and returns what went wrong."""
        self._portal = portal
        self._swapping = threading.Lock()
        self._reloading = Gate()
        self._errors: dict[str, str] = {}

    @property
    def skipped(self) -> list[Skipped]:
        unread = [
            Skipped("*", member.source.label, member.problem, member.access.name)
            for mount in self.mounts
            for member in mount.members.values()
            if member.problem and member.service is None
        ]
        return unread + [
            each for service in self.snapshot.services.values() for each in service.skipped
        ]

    async def mount(self, mount: Mount, *, instead_of: Mount | None = None) -> None:
        """Adds all of a source's services, or none."""
        update = await mount.open()
        with self._swapping:
            old = self.snapshot
            replaced = instead_of.service_names if instead_of else []
            services: dict[str, Service | None] = dict.fromkeys(replaced)
            taken = old.services.keys() - replaced
            for service in filter(None, update.services.values()):
                self._claim_name(service, taken)
                services[service.name] = service
            try:
                self.snapshot = old.replacing(services)
            except Error as error:
                raise Error(f"Cannot add {mount.label}: {error}") from None
            for member in update.services:
                member.service = update.services[member]
            self.mounts = [each for each in self.mounts if each is not instead_of] + [mount]
        for problem in update.errors.values():
            _log.warning("%s", problem)
        self._errors |= update.errors

    def put(self, service: Service) -> None:
        with self._swapping:
            old = self.snapshot
            if service.name in old.services:
                raise Error(
                    f"{service.name} is registered already. Remove it first, or pass name=."
                )
            self.snapshot = new = old.replacing({service.name: service})
        self.announce(old, new)

    def remove(self, name: str) -> None:
        with self._swapping:
            old = self.snapshot
            if name not in old.services:
                known = f" There is: {', '.join(old.services) or 'none'}."
                raise Error(
                    f"There is no service {name!r}.{did_you_mean(name, old.services) or known}"
                )
            self.snapshot = new = old.replacing({name: None})
            self.mounts = [mount for mount in self.mounts if mount.goes_on_without(name)]
        self.announce(old, new)

    def unmount(self, mount: Mount) -> None:
        with self._swapping:
            self.snapshot = self.snapshot.replacing(dict.fromkeys(mount.service_names))
            self.mounts = [each for each in self.mounts if each is not mount]

    async def reload(self) -> Changes:
        async with self._reloading:
            old = self.snapshot
            errors = await self.before_reload() if self.before_reload else {}
            mounts = list(self.mounts)
            updates = await asyncio.gather(*(mount.scan() for mount in mounts))
            with self._swapping:
                draft = self.snapshot
                for mount, update in zip(mounts, updates, strict=True):
                    errors |= update.errors
                    draft = self._apply(draft, mount, update, errors)
                self.snapshot = draft
            fresh_errors = {
                key: text for key, text in errors.items() if self._errors.get(key) != text
            }
            self._errors = errors
            changes = (
                Changes(errors=errors)
                if draft is old
                else await in_thread(draft.changes_from, old, errors)
            )
        for problem in fresh_errors.values():
            _log.warning("%s The last good tools stay.", problem)
        if fresh_errors or changes.added or changes.changed or changes.removed:
            await in_thread(self._tell, changes)
        return changes

    async def watch(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await self.reload()
            except Exception:
                _log.exception("Reloading failed.")

    def announce(self, old: Snapshot, new: Snapshot) -> None:
        if self.listeners and (changes := new.changes_from(old, {})):
            self._tell(changes)

    def _apply(
        self, draft: Snapshot, mount: Mount, update: Update, errors: dict[str, str]
    ) -> Snapshot:
        for member, service in update.services.items():
            name = member.access.name
            if name in mount.dismissed or not (service or member.service):
                continue
            try:
                if service and not member.service and name in draft.services:
                    raise Error(f"there is a service {name} already")
                draft = draft.replacing({name: service})
                member.service = service
            except Error as error:
                errors[name] = member.problem = f"Cannot load {member.source.label}: {error}"
                member.is_current = False  # what it clashes with may go
        return draft

    @staticmethod
    def _claim_name(service: Service, taken: set[str]) -> None:
        if service.name in taken and service.prefix:
            raise Error(
                f"There is a service {service.name} already. Remove it, or pass another name=."
            )
        base, count = service.name, 1
        while service.name in taken:
            count += 1
            service.rename(f"{base}_{count}")
        taken.add(service.name)

    def _tell(self, changes: Changes) -> None:
        for listener in list(self.listeners):
            try:
                if inspect.iscoroutine(outcome := listener(changes)):
                    self._portal.spawn(outcome)
            except Exception:
                _log.exception("A change callback raised.")
