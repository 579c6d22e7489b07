"""One added source, and the services that come from it, over time."""

import asyncio
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from apibelt.core.errors import Error
from apibelt.core.messages import Request, Response, host_of, origin_of, with_headers
from apibelt.core.prose import printable, slug
from apibelt.core.rules import Rules
from apibelt.core.secrets import Secrets, is_secret_name
from apibelt.core.threads import off_loop
from apibelt.discovery.collections import list_catalog, list_folder
from apibelt.discovery.documents import DocumentSource, Given, url_of
from apibelt.discovery.locating import locate, looks_like_catalog, looks_like_openapi
from apibelt.discovery.shelf import Shelf, Unreadable, label_of, path_of
from apibelt.executor import credentials
from apibelt.executor.access import DEFAULT_CONCURRENCY, Access
from apibelt.executor.pipeline import Executor
from apibelt.net.addresses import is_public
from apibelt.net.http import Http
from apibelt.toolbox.options import ServiceOptions, as_sequence
from apibelt.toolbox.service import Service

_KEYED_OPTIONS = ("auth", "headers")


@dataclass(eq=False)
class Member:
    """One document of a source."""

    source: DocumentSource
    access: Access
    service: Service | None = None
    """The last good version."""
    problem: str = ""
    is_tried: bool = False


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
        self.given = given
        self.options = options
        self.members: dict[str, Member] = {}
        self.dismissed: set[str] = set()
        """Services that the user removed, which a scan must not bring back."""
        self._url = "" if isinstance(given, Mapping) else url_of(given)
        self._rules = Rules(options.get("rules"))
        self._source_headers = credentials.checked_headers(options.get("source_headers"))
        self._http = http
        self._executor = executor
        self._accesses: dict[str, Access] = {}
        self._shelf = Shelf(self._fetch_listing)
        self._kind = "document"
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
            self.members = {
                url: each for url, each in self.members.items() if each.access.name != name
            }
        return bool(self.members) or self._kind != "document"

    async def open(self) -> Update:
        """The first scan. Raises `Error` unless something, or an empty collection, was found."""
        self._hide(credentials.secrets_of(None, self._source_headers, {}) + _url_secrets(self._url))
        try:
            await self._tell_kind()
            update = await self.scan()
        except Error as error:
            raise Error(self._explain(error, self.label)) from None
        found = {member.access.name for member in update.services}
        if update.errors and not found:
            raise Error("\n".join(list(update.errors.values())[:5]))
        for option in _KEYED_OPTIONS if self._kind != "document" else ():
            given = self.options.get(option)
            known = {member.access.name for member in self.members.values()}
            if given is not None and not (isinstance(given, Mapping) and given.keys() <= known):
                raise Error(
                    f"{self.label} holds several services, so {option} must be a dict by service "
                    f"name: {', '.join(sorted(found)) or 'there is none yet'}."
                )
        return update

    async def scan(self) -> Update:
        """Loads what has changed. Nothing takes effect until the caller sets `Member.service`."""
        update = Update()
        if self._kind != "document":
            listed = await self._list()
            for url in self.members.keys() - listed.keys():
                update.services[self.members.pop(url)] = None
            for url, name in listed.items():
                if url not in self.members and name not in self.dismissed:
                    self.members[url] = self._member(url, name)
        members = list(self.members.values())
        for start in range(0, len(members), 8):
            await asyncio.gather(
                *(self._reload(each, update) for each in members[start : start + 8])
            )
        if self._kind == "folder":
            self._drop_fragments(update)
        update.services = {
            each: update.services[each]
            for each in [*update.services.keys() - {*members}, *members]
            if each in update.services
        }
        update.errors = {
            each.access.name or self.label: each.problem for each in members if each.problem
        }
        return update

    async def _tell_kind(self) -> None:
        if self._url.startswith("file:") and path_of(self._url).is_dir():
            self._kind = "folder"
            return
        if origin_of(self._url):
            self._url = await locate(self._url, self._shelf)
        if self._url and looks_like_catalog((await self._shelf.read(self._url)).data):
            self._kind = "catalog"
            self._public_only = bool(origin_of(self._url)) and await is_public(host_of(self._url))
            self._shelf.forget_unused()
            return
        source = self._source(self._url or self.given, self._shelf)
        self.members[self._url] = Member(source, self._access(""))

    async def _list(self) -> dict[str, str]:
        if self._kind == "folder":
            listed = await off_loop(
                len(self.members) * 2000, lambda: list_folder(path_of(self._url))
            )
        else:
            if self.members:
                await self._shelf.refresh()
            listed = await list_catalog(self._url, self._shelf, public_only=self._public_only)
            self._shelf.forget_unused()
        prefix = f"{self.options['name']}_" if self.options.get("name") else ""
        return {url: prefix + name for url, name in listed.items()}

    def _member(self, url: str, name: str) -> Member:
        access = self._access(name)
        return Member(
            self._source(url, Shelf(lambda request: self._fetch(request, access))), access
        )

    def _source(self, given: Given, shelf: Shelf) -> DocumentSource:
        references = as_sequence(self.options.get("references"))
        references += [self._url] if self._kind == "folder" else []
        overlays = as_sequence(self.options.get("overlays"))
        return DocumentSource(
            given, shelf, overlays=overlays, references=references, public_only=self._public_only
        )

    def _access(self, name: str) -> Access:
        """Kept by name, so that a service that goes and comes back cannot move its credentials."""
        if name not in self._accesses:
            own: dict[str, Any] = {
                key: self.options.get(key) for key in ("base_url", *_KEYED_OPTIONS)
            }
            for key, value in own.items() if name else ():
                shared = value if key == "base_url" else None
                own[key] = value.get(name) if isinstance(value, Mapping) else shared
            own["base_url"] = own["base_url"] or self._http.client_base_url
            self._accesses[name] = Access(
                name or self.options.get("name") or "",
                concurrency=self.options.get("concurrency", DEFAULT_CONCURRENCY),
                rate_limit=self.options.get("rate_limit"),
                **own,
            )
        return self._accesses[name]

    async def _reload(self, member: Member, update: Update) -> None:
        if member.is_tried and not await member.source.shelf.refresh():
            return
        member.is_tried, member.problem = True, ""
        try:
            if self._kind == "folder" and not member.service and await _is_other_file(member):
                return
            update.services[member] = await self._build(member)
        except (Error, RecursionError) as error:
            member.problem = self._explain(error, member.source.label)

    async def _build(self, member: Member) -> Service:
        document, access, old = await member.source.load(), member.access, member.service
        prefix = f"{access.name}_" if self._kind != "document" or self.options.get("name") else ""
        access.name = access.name or slug(document.title).lower()[:40] or "api"
        include, exclude = self.options.get("include"), self.options.get("exclude")

        def build() -> Service:
            service = Service(
                document,
                access,
                self._http,
                prefix=prefix,
                rules=self._rules,
                include=include,
                exclude=exclude,
                earlier=old.names if old else None,
            )
            if old:
                _check_whole(service, old)
            if (
                self._kind == "document"
                and not old
                and (self._rules.settings or include or exclude)
            ):
                service.check_patterns(self._rules, [include, exclude])
            return service

        service = await off_loop(len(document.operations) * 1000, build)
        await access.admit(document, (tool.operation for tool in service.tools.values()))
        self._executor.authorizer.secrets |= access.secrets | self._rules.secrets
        return service

    def _drop_fragments(self, update: Update) -> None:
        """A file with no operations, or one that a service refers to, is not a service."""
        current = {each: update.services.get(each, each.service) for each in self.members.values()}
        parts = {
            url
            for each, service in current.items()
            if service and service.document.operations
            for url in service.document.references.files
            if url != each.source.url
        }
        for member, service in current.items():
            if member.service is None and service and not service.document.operations:
                del update.services[member]
            elif member.service is None and not service and member.source.url in parts:
                member.problem = ""

    async def _fetch_listing(self, request: Request) -> Response:
        is_plain = not isinstance(self.options.get("base_url"), Mapping | None)
        return await self._fetch(
            request, self._access("") if is_plain and self._kind == "document" else None
        )

    async def _fetch(self, request: Request, access: Access | None) -> Response:
        deadline = time.monotonic() + self._executor.settings.timeout
        origin = origin_of(request.url)
        request.headers = self._http.stock_headers | request.headers
        if origin == origin_of(self._url) and self._source_headers:
            request.headers = with_headers(request.headers, self._source_headers)
        elif access and origin == origin_of(access.base_url or ""):
            return await self._executor.authorizer.fetch(access, request, deadline)
        request.anonymous = origin != origin_of(self._url)
        return await self._http.send(request, deadline)

    def _hide(self, secrets: list[str]) -> None:
        self._executor.authorizer.secrets |= Secrets(secrets)

    def _explain(self, error: Exception, label: str) -> str:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        message = f"Cannot load {label}: {cause}"
        message += "" if cause.endswith((".", "?")) or "\n" in cause else "."
        if isinstance(error, Unreadable) and error.status in (401, 403):
            message += "\nPass source_headers=, or auth= with a base_url on the same origin."
        elif cause == "no such file or directory" and not str(self.given).startswith(("/", ".")):
            message += " A URL must start with http:// or https://."
        return printable(self._executor.authorizer.secrets.mask(message))


async def _is_other_file(member: Member) -> bool:
    """Fragments, overlays and unrelated files lie among a folder's services."""
    data = (await member.source.shelf.read(member.source.url)).data
    return not looks_like_openapi(data.replace(b"\0", b"") if b"\0" in data[:4] else data)


def _check_whole(new: Service, old: Service) -> None:
    """A file that was cut short can still parse, but it loses what its operations refer to."""
    if old.all_tools and not new.all_tools:
        raise Error("it has no operations any more")
    working = {(tool.method, tool.path): tool for tool in old.tools.values()}
    for each in new.document.skipped:
        if any(path == each.path and each.method in ("*", method) for method, path in working):
            raise Error(str(each))
    if lost := new.document.references.lost_since(old.document.references):
        raise Error(lost)


def _url_secrets(url: str) -> list[str]:
    """A password or token that is part of a source's URL."""
    parts = urlsplit(url)
    in_query = [value for name, value in parse_qsl(parts.query) if is_secret_name(name)]
    return [unquote(parts.password or ""), *in_query]
