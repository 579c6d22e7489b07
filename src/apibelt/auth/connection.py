"""Where one service lives and what it may be sent. This outlasts reloads of its document."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from apibelt.auth import credentials
from apibelt.auth.login_file import LoginKey
from apibelt.auth.oauth2 import OAuth2
from apibelt.auth.tokens import discover
from apibelt.core.concurrency import Gate
from apibelt.core.errors import Error, Refusal
from apibelt.core.rules import Rate
from apibelt.core.secrets import Secrets, secrets_in_query
from apibelt.net.addresses import is_public
from apibelt.net.client import Http
from apibelt.net.models import Request
from apibelt.net.urls import host_of, login_of, origin_of, resolve_link, shown, without_login
from apibelt.openapi.document import Document, Operation
from apibelt.openapi.model import Flow, Scheme
from apibelt.options import ServiceOptions, declared

if TYPE_CHECKING:
    from apibelt.auth.cookies import Jars

_FLOW_URLS = ("token_url", "refresh_url", "authorization_url", "device_url")


class Connection:
    """A service's base URL, credentials and limits."""

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        auth: Any = None,
        headers: Mapping[str, str] | None = None,
        concurrency: int | None = None,
        rate_limit: str | None = None,
        cookies: bool = False,
    ) -> None:
        if base_url is not None:
            base_url = str(base_url).strip()
            if not origin_of(base_url):
                raise Error(
                    f"base_url must be a full http:// or https:// URL, not {shown(base_url)!r}."
                )
            auth = login_of(base_url) if auth is None else auth
        credentials.check_auth(auth, None)
        self.name = name
        self.base_url = base_url and without_login(base_url)
        self.auth = auth
        self.headers = credentials.checked_headers(headers)
        self.gate = Gate(concurrency or declared(ServiceOptions)["concurrency"].default)
        self.rate = Rate.parse(rate_limit) if rate_limit is not None else None
        self.jars = _new_jars() if cookies else None
        self.scope = shown(base_url) if base_url else name
        """Names the API in a store that replicas share."""
        self.secrets = Secrets()
        self.public_only = False
        """Set when a public document chose the servers, which must then stay public."""
        self._origins: frozenset[str] | None = None
        self.oauth_schemes: dict[str, Scheme] = {}
        """As the first document declared them, since credentials do not move."""
        self._discovered: dict[str, Flow] = {}
        self._source = "SOURCE"
        self._is_exposed: dict[str, bool] = {}

    @property
    def has_credentials(self) -> bool:
        return self.auth is not None or bool(self.headers)

    @property
    def origins(self) -> frozenset[str]:
        return self._origins or frozenset()

    async def admit(self, document: Document, operations: Iterable[Operation]) -> None:
        """Checks a document's servers. The first document fixes where credentials may go."""
        servers = {()} if self.base_url else {operation.servers for operation in operations}
        bases = sorted(filter(None, (self.base_among(document, each) for each in servers)))
        origins = frozenset(map(origin_of, bases))
        new = origins - (self._origins or set())
        if new and self._origins is not None and self.has_credentials:
            raise Error(f"it now names the server {min(new)}, and credentials do not move")
        if not self.base_url:
            await self._check_sides(document.references.location, new)
        names = (
            name
            for name in self.headers
            if credentials.is_credential_header(name, document.schemes)
        )
        if not self.base_url and (self.auth is not None or any(names)):
            for origin in origins:
                await self._guard_plain_http(origin, "base_url=")
        self.pin(document, bases)

    def pin(self, document: Document, bases: list[str]) -> None:
        credentials.check_auth(self.auth, document.schemes)
        own = credentials.secrets_of(self.auth, self.headers, document.schemes)
        self.secrets |= Secrets(own + secrets_in_query(self.base_url or ""))
        if self._origins is None:
            self._origins = frozenset(map(origin_of, bases))
            main = self.base_among(document, document.servers) or next(iter(bases), self.name)
            self.scope = main.partition("?")[0].rstrip("/")
            schemes = document.schemes.values()
            self.oauth_schemes = {each.name: each for each in schemes if each.is_oauth}
        if (location := document.references.location).startswith(("file:", "http")):
            self._source = without_login(location).partition("?")[0]

    def keep_pins_of(self, earlier: "Connection") -> None:
        """Only a new `base_url` says that the user wants the service elsewhere."""
        if self.base_url == earlier.base_url:
            self._origins, self.oauth_schemes = earlier._origins, earlier.oauth_schemes
            self.scope = earlier.scope

    def base_for(self, operation: Operation) -> str:
        if base := self.base_among(operation.document, operation.servers):
            return base
        raise Refusal("Nothing was sent: the document names no usable server. Set base_url.")

    async def guard(self, origin: str) -> None:
        """Raises unless credentials may be sent to `origin`."""
        if origin not in (self._origins or ()):
            raise Refusal(
                f"Nothing was sent: credentials stay with the servers known at first, not {origin}."
            )
        if not self.base_url:
            await self._guard_plain_http(origin, "base_url=")

    async def token_endpoint(
        self, client: OAuth2, scheme: Scheme, http: Http, deadline: float
    ) -> Request:
        if client.token_url:
            return Request("POST", client.token_url)
        flow = await self.flow(scheme.name, client.flows, http, deadline)
        url = (client.grant == "refresh_token" and flow.refresh_url) or flow.token_url
        if not origin_of(url):
            raise Refusal("Nothing was sent: the document names no token URL. Set token_url.")
        return await self.endpoint(url, "token_url=")

    async def flow(
        self,
        name: str,
        kinds: tuple[str, ...],
        http: Http,
        deadline: float,
        needs: str = "token_url",
    ) -> Flow:
        """A scheme's best flow among `kinds`, with full URLs. It is empty if there is none."""
        scheme = self.oauth_schemes.get(name) or Scheme("", "bearer")
        flows = [each for kind in kinds for each in scheme.flows if each.kind == kind]
        if flow := next((each for each in (*flows, *scheme.flows) if getattr(each, needs)), None):
            urls: Any = {url: self._full(getattr(flow, url)) for url in _FLOW_URLS}
            return replace(flow, **urls)
        if scheme.discovery_url and name not in self._discovered:
            metadata = await self.endpoint(self._full(scheme.discovery_url), "token_url=")
            self._discovered[name] = await discover(http, replace(metadata, method="GET"), deadline)
        return self._discovered.get(name) or Flow()

    async def endpoint(self, url: str, option: str, *, is_chosen: bool = False) -> Request:
        """A request to a provider's URL. `is_chosen` says that the user named the provider."""
        if origin_of(url) != origin_of(self.base_url or ""):
            await self._guard_plain_http(origin_of(url), option)
        return Request("POST", url, public_only=self.public_only and not is_chosen)

    def login_key(self, client: OAuth2, origin: str = "") -> LoginKey:
        """What a stored login must match, to be used for `origin` or else for this service."""
        origins = {origin} if origin else self.origins or {origin_of(self.base_url or "")} - {""}
        declared = next(
            (each.discovery_url or each.flows[0].token_url for each in self.oauth_schemes.values()),
            "",
        )
        urls = self._full(declared), client.token_url or ""
        return LoginKey(client.client_id, frozenset(origins), *urls)

    def login_command(self, client: OAuth2) -> str:
        base_url = ["--base-url", self.scope] if self.base_url else []
        return shlex.join(
            ["apibelt", "login", self._source, *base_url, "--client-id", client.client_id]
        )

    def _full(self, url: str) -> str:
        return url and resolve_link(f"{self.scope}/", url)

    def base_among(self, document: Document, servers: tuple[str, ...]) -> str:
        """The base URL that calls go to, given a document's candidates. Empty if none is usable."""
        if self.base_url:
            return self.base_url
        location = document.references.location
        home = origin_of(location)
        against = without_login(location).partition("?")[0] if home else "https:"
        urls = [_join(against, server) for server in servers]
        usable = [url for url in urls if origin_of(url) and "{" not in url]
        # A document fetched from one of its own servers, such as staging, means that one.
        return next((url for url in usable if origin_of(url) == home), usable[0] if usable else "")

    async def _check_sides(self, location: str, origins: Iterable[str]) -> None:
        if not origin_of(location):
            return
        home = host_of(location)
        is_from_public = await is_public(home)
        for origin in origins:
            if host_of(origin) != home and await is_public(host_of(origin)) != is_from_public:
                sides = ("public", "private") if is_from_public else ("private", "public")
                raise Error(
                    f"it came from a {sides[0]} address but names the {sides[1]} server {origin}. "
                    "Pass base_url= to say where calls should go."
                )
        self.public_only = is_from_public

    async def _guard_plain_http(self, origin: str, option: str) -> None:
        if origin not in self._is_exposed:
            self._is_exposed[origin] = origin.startswith("http:") and await is_public(
                host_of(origin)
            )
        if self._is_exposed[origin]:
            raise Refusal(
                f"credentials would go unencrypted to {origin}. "
                f"Pass {option} with https://, or with http:// if that is what you want."
            )


def _new_jars() -> "Jars":
    from apibelt.auth.cookies import Jars

    return Jars()


def _join(base: str, server: str) -> str:
    try:
        if (
            server[:1] not in "/."
            and "://" not in server
            and re.match(r"[\w-]+\.[\w.-]*[a-z]{2}(:\d+)?(/|$)", server)
        ):
            server = f"//{server}"  # It is a host name without its scheme.
        return without_login(urljoin(base, server or "/"))
    except ValueError:
        return ""
