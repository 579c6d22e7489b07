"""One added source, and which services come from it as time goes by."""

import asyncio
import os
from collections.abc import Mapping
from itertools import product
from typing import Any, Literal

from apibelt.auth.connection import Connection
from apibelt.auth.resolve import Authenticator
from apibelt.core.concurrency import Gate, in_thread
from apibelt.core.errors import Error
from apibelt.core.json import as_object
from apibelt.core.text import slug
from apibelt.discovery.selection import check_patterns, misfitting_rules
from apibelt.discovery.service import Selection, Service
from apibelt.discovery.sources.document import DocumentSource, url_of
from apibelt.discovery.sources.fetch import SETTLING_SECONDS, Fetcher, label_of, path_of
from apibelt.discovery.sources.folder import list_catalog, list_folder
from apibelt.discovery.sources.locate import looks_like_catalog
from apibelt.discovery.sources.versions import Member
from apibelt.net.addresses import is_public
from apibelt.net.urls import host_of, origin_of, without_login
from apibelt.openapi.model import Skipped
from apibelt.options import ServiceOptions, SourceLike, ToolboxOptions, as_sequence

_DOCUMENTS_AT_ONCE = 8
_TWIN = "another file gives a service of the same name."


class Source:
    def __init__(
        self,
        given: SourceLike,
        options: ServiceOptions,
        authenticator: Authenticator,
        settings: ToolboxOptions,
    ) -> None:
        if not isinstance(given, str | os.PathLike | Mapping):
            raise Error(f"A source must be a URL, a path or a dict, not {type(given).__name__}.")
        name = options.get("name")
        if name is not None and (not isinstance(name, str) or not name or slug(name) != name):
            raise Error(f"name may hold only letters, digits, _ and -, not {name!r}.")
        self.reloading = Gate()
        url = "" if isinstance(given, Mapping) else url_of(given)
        self._url = without_login(url)
        self._given = self._url or given
        self._options = options
        self._selection = Selection.of(options)
        self._fetcher = Fetcher(url, options.get("source_headers"), authenticator, settings)
        self._kind: Literal["document", "folder", "catalog"] = "document"
        self._members: dict[str, Member] = {}
        self._connections: dict[str, Connection] = {}
        self._dismissed: set[str] = set()
        self._listing = self._fetcher.shelf(None)
        self._listing_problem = ""
        self._public_only = False
        self._earlier: Source | None = None

    @property
    def label(self) -> str:
        return label_of(self._url) if self._url else "the document"

    @property
    def services(self) -> list[Service]:
        """The last good version of each."""
        return [
            each.service
            for each, problem in self._sorted_out()
            if each.service and problem is not _TWIN
        ]

    @property
    def errors(self) -> dict[str, str]:
        errors = {self.label: self._listing_problem} if self._listing_problem else {}
        for member, problem in self._sorted_out():
            if problem is _TWIN:
                errors[member.source.label] = f"Cannot load {member.source.label}: {problem}"
            elif problem:
                errors[member.connection.name or self.label] = problem
        return errors

    @property
    def unread(self) -> list[Skipped]:
        return [
            Skipped("*", member.source.label, problem, member.connection.name)
            for member, problem in self._sorted_out()
            if problem is _TWIN or member.service is None
        ]

    def goes_on_without(self, name: str) -> bool:
        """Stops following one service. Returns whether there may be others to follow."""
        self._dismissed.add(name)
        return self._kind != "document"

    async def open(self, earlier: "Source | None" = None) -> None:
        """The first scan. Raises `Error` unless something, or an empty collection, was found.

        `earlier` is the same source under other options, whose names and origins are kept.
        """
        self._earlier = earlier
        try:
            await self._tell_kind()
        except Error as error:
            raise Error(self._fetcher.explain(error, self.label)) from None
        await self._refresh()
        self._earlier, services, errors = None, self.services, self.errors
        lost = {each.name for each in earlier.services} & errors.keys() if earlier else set()
        if lost or (errors and not services):
            raise Error("\n".join(list(errors.values())[:5]))
        if self._kind != "document":
            self._check_keyed(sorted(service.name for service in services))
        if services and self._selection.patterns:
            await in_thread(check_patterns, services, self._selection)

    async def scan(self) -> None:
        """Loads what has changed. The toolbox sees none of it until the registry commits it."""
        known = {member for member in self._members.values() if member.service}
        await self._refresh()
        loaded = {each: each.service for each in self._members.values() if each.service}
        if self._selection.rules.settings and (newcomers := loaded.keys() - known):
            misfits = await in_thread(misfitting_rules, list(loaded.values()), self._selection)
            for (error, services), member in product(misfits, newcomers):
                if member.service in services:
                    member.turn_away(error)

    async def _refresh(self) -> None:
        if self._kind != "document":
            try:
                await self._follow_listing()
                self._listing_problem = ""
            except Error as error:
                self._listing_problem = self._fetcher.explain(error, self.label)
        waiting = iter(list(self._members.values()))

        async def work() -> None:
            for member in waiting:
                await member.refresh()
                await asyncio.sleep(0)  # reading small files never yields by itself

        await asyncio.gather(*(work() for _ in range(min(len(self._members), _DOCUMENTS_AT_ONCE))))

    def _sorted_out(self) -> list[tuple[Member, str]]:
        """The members that are meant as services, each with its problem, if any."""
        members = [
            each for each in self._members.values() if each.connection.name not in self._dismissed
        ]
        if self._kind == "folder":
            members = _without_fragments(members)
        first = {each.connection.name: each for each in reversed(members) if each.service}
        return [
            (
                each,
                _TWIN if each.service and first[each.connection.name] is not each else each.problem,
            )
            for each in members
            if each.service or each.problem
        ]

    async def _tell_kind(self) -> None:
        if self._url.startswith("file:") and path_of(self._url).is_dir():
            self._kind = "folder"
            return
        # Keyed options belong to a catalogue's services, and say nothing about fetching it.
        given = [self._options.get("base_url"), *as_object(self._options.get("headers")).values()]
        is_keyed = any(isinstance(each, Mapping) for each in given)
        source = self._source(self._given, None if is_keyed else self._connection(""))
        if self._url and looks_like_catalog((await source.read()).data):
            self._kind, self._url = "catalog", source.url
            self._public_only = bool(origin_of(self._url)) and await is_public(host_of(self._url))
        else:
            self._take_on(self._url, source, self._connection(""))

    async def _follow_listing(self) -> None:
        listed = await self._list()
        if self._kind == "folder" and self._members.keys() - listed.keys():
            await asyncio.sleep(SETTLING_SECONDS)  # editors move a file away before they write it
            listed = await self._list()
        self._members = {url: each for url, each in self._members.items() if url in listed}
        prefix = f"{self._options['name']}_" if self._options.get("name") else ""
        for url, name in listed.items():
            if url not in self._members:
                connection = self._connection(prefix + name)
                self._take_on(url, self._source(url, connection), connection)
        in_use = {member.connection for member in self._members.values()}
        kept = (
            each
            for each in self._connections.items()
            if each[1] in in_use or each[1].has_credentials
        )
        self._connections = dict(kept)

    async def _list(self) -> dict[str, str]:
        if self._kind == "folder":
            return await in_thread(list_folder, path_of(self._url))
        await self._listing.refresh()
        listed = await list_catalog(self._url, self._listing, public_only=self._public_only)
        self._listing.forget_unused()
        return listed

    def _take_on(self, url: str, source: DocumentSource, connection: Connection) -> None:
        member = self._members[url] = Member(source, connection, self._selection, self._fetcher)
        if self._earlier and (before := self._earlier._members.get(url)) and before.service:
            member.earlier_names = before.service.names
            connection.keep_pins_of(before.connection)

    def _source(self, given: SourceLike, connection: Connection | None) -> DocumentSource:
        own_folder = [self._url] if self._kind == "folder" else []
        return DocumentSource(
            given,
            self._fetcher.shelf(connection),
            overlays=as_sequence(self._options.get("overlays")),
            references=as_sequence(self._options.get("references")) + own_folder,
            public_only=self._public_only,
            is_listed=self._kind == "catalog",
        )

    def _connection(self, name: str) -> Connection:
        """Kept by name, so that a service that goes and comes back cannot move its credentials."""
        if name not in self._connections:
            self._connections[name] = Connection(
                name or self._options.get("name") or "",
                base_url=self._option_for(name, "base_url") or self._fetcher.http.client_base_url,
                auth=self._option_for(name, "auth"),
                headers=self._option_for(name, "headers"),
                concurrency=self._options.get("concurrency"),
                rate_limit=self._options.get("rate_limit"),
            )
        return self._connections[name]

    def _option_for(self, name: str, option: str) -> Any:
        """In a collection a service gets only the credentials that are under its own name."""
        value = self._options.get(option)
        if name and isinstance(value, Mapping):
            return value.get(name)
        return value if not name or option == "base_url" else None

    def _check_keyed(self, names: list[str]) -> None:
        known = {member.connection.name for member in self._members.values()}
        for option in ("auth", "headers", "base_url"):
            given = self._options.get(option)
            unknown = sorted(given.keys() - known) if isinstance(given, Mapping) else []
            if option == "base_url":
                is_right = not unknown
            elif isinstance(given, Mapping):
                # A credential may wait for a service that is yet to come.
                is_right = not (unknown and known and known.isdisjoint(given))
            else:
                is_right = given is None
            if not is_right:
                wrong = f", not {unknown[0]!r}" if unknown else ""
                raise Error(
                    f"{self.label} holds several services, so {option} must be a dict by service "
                    f"name: {', '.join(names) or 'there is none yet'}{wrong}. "
                    "A config file can give each service its own."
                )


def _without_fragments(members: list[Member]) -> list[Member]:
    """A file is no service if it has no operations but those that a service takes from it."""
    taken: dict[str, set[object]] = {}
    for member in members:
        if service := member.service:
            parts = service.document.references.files.keys() - {member.source.url, ""}
            keys = service.names if parts else {}
            for url in parts:
                taken.setdefault(url, set()).update(keys)

    def is_fragment(member: Member) -> bool:
        service, url = member.service, member.source.url
        if service is None:
            return member.is_other_file or url in taken
        if not service.all_tools:
            return not service.document.skipped
        return url in taken and service.names.keys() <= taken[url]

    return [member for member in members if not is_fragment(member)]
