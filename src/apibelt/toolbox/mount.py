"""One added source, and which services come from it as time goes by."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from apibelt.core.errors import Error
from apibelt.core.jsontext import as_object
from apibelt.core.messages import host_of, origin_of
from apibelt.core.prose import slug
from apibelt.core.rules import Rules
from apibelt.core.threads import in_thread
from apibelt.discovery.collections import list_catalog, list_folder
from apibelt.discovery.documents import DocumentSource, Given, url_of
from apibelt.discovery.locating import locate, looks_like_catalog
from apibelt.discovery.shelf import Shelf, label_of, path_of
from apibelt.executor.access import DEFAULT_CONCURRENCY, Access
from apibelt.executor.pipeline import Executor
from apibelt.net.addresses import is_public
from apibelt.net.http import Http
from apibelt.toolbox.fetching import Fetcher
from apibelt.toolbox.member import Member
from apibelt.toolbox.options import ServiceOptions, as_sequence
from apibelt.toolbox.patterns import check_patterns
from apibelt.toolbox.service import Selection, Service

_DOCUMENTS_AT_ONCE = 8


@dataclass
class Update:
    """What a scan found. `None` stands for a service that is gone."""

    services: dict[Member, Service | None] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)


class Mount:
    def __init__(
        self, given: Given, options: ServiceOptions, http: Http, executor: Executor
    ) -> None:
        if not isinstance(given, str | os.PathLike | Mapping):
            raise Error(f"A source must be a URL, a path or a dict, not {type(given).__name__}.")
        name = options.get("name")
        if name is not None and (not isinstance(name, str) or not name or slug(name) != name):
            raise Error(f"name may hold only letters, digits, _ and -, not {name!r}.")
        self.members: dict[str, Member] = {}
        self.dismissed: set[str] = set()
        """Services that the user removed, which a scan must not bring back."""
        self._given = given
        self._options = options
        self._url = "" if isinstance(given, Mapping) else url_of(given)
        rules = Rules(options.get("rules"))
        self._selection = Selection(rules, options.get("include"), options.get("exclude"))
        self._fetcher = Fetcher(self._url, options.get("source_headers"), http, executor)
        self._accesses: dict[str, Access] = {}
        self._kind: Literal["document", "folder", "catalog"] = "document"
        self._listing = self._fetcher.shelf(None)
        self._public_only = False

    @property
    def label(self) -> str:
        return label_of(self._url) if self._url else "the document"

    @property
    def service_names(self) -> list[str]:
        return [each.service.name for each in self.members.values() if each.service]

    def goes_on_without(self, name: str) -> bool:
        """Stops following one service. Returns whether there is still anything to follow."""
        if name in self.service_names:
            self.dismissed.add(name)
            kept = (each for each in self.members.items() if each[1].access.name != name)
            self.members = dict(kept)
        return bool(self.members) or self._kind != "document"

    async def open(self) -> Update:
        """The first scan. Raises `Error` unless something, or an empty collection, was found."""
        try:
            await self._tell_kind()
        except Error as error:
            raise Error(self._fetcher.explain(error, self.label)) from None
        update = await self.scan()
        services = list(filter(None, update.services.values()))
        if update.errors and not services:
            raise Error("\n".join(list(update.errors.values())[:5]))
        if self._kind != "document":
            self._check_keyed(sorted(service.name for service in services))
        if services and not update.errors and self._selection.patterns:
            await in_thread(check_patterns, services, self._selection)
        return update

    async def scan(self) -> Update:
        """Loads what has changed. Nothing takes effect until the caller sets `Member.service`."""
        update = Update()
        if self._kind != "document":
            try:
                update.services = dict.fromkeys(await self._follow_listing())
            except Error as error:
                update.errors[self.label] = self._fetcher.explain(error, self.label)
        members, is_folder = list(self.members.values()), self._kind == "folder"
        for start in range(0, len(members), _DOCUMENTS_AT_ONCE):
            batch = members[start : start + _DOCUMENTS_AT_ONCE]
            built = await asyncio.gather(
                *(each.rebuilt(may_be_other_file=is_folder) for each in batch)
            )
            update.services |= {each: new for each, new in zip(batch, built, strict=True) if new}
        if is_folder and (update.services or any(each.problem for each in members)):
            _drop_fragments(members, update)
        for member in members:
            if member.problem:
                update.errors[member.access.name or self.label] = member.problem
        return update

    async def _tell_kind(self) -> None:
        if self._url.startswith("file:") and path_of(self._url).is_dir():
            self._kind = "folder"
            return
        # Keyed options belong to a catalogue's services, and say nothing about fetching it.
        given = [self._options.get("base_url"), *as_object(self._options.get("headers")).values()]
        is_keyed = any(isinstance(each, Mapping) for each in given)
        shelf = self._fetcher.shelf(None if is_keyed else self._access(""))
        if origin_of(self._url):
            self._url = await locate(self._url, shelf)
        if self._url and looks_like_catalog((await shelf.read(self._url)).data):
            self._kind = "catalog"
            self._public_only = bool(origin_of(self._url)) and await is_public(host_of(self._url))
        else:
            self.members[self._url] = self._member(self._url or self._given, "", shelf)

    async def _follow_listing(self) -> list[Member]:
        """Takes on what a folder or catalogue has gained. Returns what it has lost."""
        if self._kind == "folder":
            listed = await in_thread(list_folder, path_of(self._url))
        else:
            await self._listing.refresh()
            listed = await list_catalog(self._url, self._listing, public_only=self._public_only)
            self._listing.forget_unused()
        prefix = f"{self._options['name']}_" if self._options.get("name") else ""
        for url, name in listed.items():
            if url not in self.members and prefix + name not in self.dismissed:
                self.members[url] = self._member(url, prefix + name)
        return [self.members.pop(url) for url in self.members.keys() - listed.keys()]

    def _member(self, given: Given, name: str, shelf: Shelf | None = None) -> Member:
        access = self._access(name)
        own_folder = [self._url] if self._kind == "folder" else []
        source = DocumentSource(
            given,
            shelf or self._fetcher.shelf(access),
            overlays=as_sequence(self._options.get("overlays")),
            references=as_sequence(self._options.get("references")) + own_folder,
            public_only=self._public_only,
        )
        return Member(source, access, self._selection, self._fetcher)

    def _access(self, name: str) -> Access:
        """Kept by name, so that a service that goes and comes back cannot move its credentials."""
        if name not in self._accesses:
            self._accesses[name] = Access(
                name or self._options.get("name") or "",
                base_url=self._option_for(name, "base_url") or self._fetcher.http.client_base_url,
                auth=self._option_for(name, "auth"),
                headers=self._option_for(name, "headers"),
                concurrency=self._options.get("concurrency", DEFAULT_CONCURRENCY),
                rate_limit=self._options.get("rate_limit"),
            )
        return self._accesses[name]

    def _option_for(self, name: str, option: str) -> Any:
        """In a collection a service gets only the credentials that are under its own name."""
        value = self._options.get(option)
        if name and isinstance(value, Mapping):
            return value.get(name)
        return value if not name or option == "base_url" else None

    def _check_keyed(self, names: list[str]) -> None:
        known = {member.access.name for member in self.members.values()}
        for option in ("auth", "headers"):
            given = self._options.get(option)
            if given is not None and not (isinstance(given, Mapping) and given.keys() <= known):
                raise Error(
                    f"{self.label} holds several services, so {option} must be a dict by service "
                    f"name: {', '.join(names) or 'there is none yet'}."
                )


def _drop_fragments(members: list[Member], update: Update) -> None:
    """A file is no service if it has no operations but those that a service takes from it."""
    taken: dict[str, set[object]] = {}
    for member in members:
        if service := update.services.get(member, member.service):
            parts = service.document.references.files.keys() - {member.source.url, ""}
            keys = service.names if parts else {}
            for url in parts:
                taken.setdefault(url, set()).update(keys)
    for member in members:
        if member.service is None:
            new = update.services.get(member)
            if new and new.names.keys() <= taken.get(member.source.url, set()):
                del update.services[member]
            elif member.source.url in taken:
                member.problem = ""
