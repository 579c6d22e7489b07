"""The `OAuth2` credential, which fetches tokens when they are needed and renews them."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from apibelt.auth import login_file
from apibelt.auth.login_file import LoginKey
from apibelt.auth.tokens import Client, Denied, Token, is_secret_field
from apibelt.core.concurrency import Gate, call_back
from apibelt.core.errors import Error, Refusal
from apibelt.core.secrets import digest
from apibelt.net.client import Http
from apibelt.net.models import Failure, Request

# Giving up on a renewal early could lose a refresh token that the provider has just rotated.
_LEAST_RENEWAL_SECONDS = 30
# The flows of a document that can serve each grant, best first.
_FLOWS = {
    "refresh_token": ("authorizationCode", "deviceAuthorization", "password"),
    "password": ("password",),
}
_log = logging.getLogger("apibelt")


@dataclass(frozen=True, slots=True)
class Issued:
    """An access token for one call."""

    value: str = field(repr=False)
    secrets: list[str] = field(repr=False)
    login_id: str = ""
    """Tells whose it is, where it comes from a stored login."""


class _Renewal:
    """The latest token of one kind, or why there is none. Concurrent calls share one fetch."""

    def __init__(self) -> None:
        self.latest: Token | Error = Token()
        self._gate = Gate()

    async def after(self, seen: Token | Error, fetch: Callable[[], Awaitable[Token]]) -> Token:
        """A token that is newer than `seen`. A cancelled call leaves the fetch running."""
        if isinstance(latest := await asyncio.shield(self._replace(seen, fetch)), Error):
            raise latest.with_traceback(None)
        return latest

    async def _replace(
        self, seen: Token | Error, fetch: Callable[[], Awaitable[Token]]
    ) -> Token | Error:
        async with self._gate:
            if self.latest is seen:
                try:
                    self.latest = await fetch()
                except Error as error:
                    self.latest = error
            return self.latest


class OAuth2:
    """An OAuth2 client to pass as `auth`.

    It uses `refresh_token`, or else `username` and `password`, or else `client_secret` alone.
    With none of those it uses the login that `apibelt login` stored. `token_url` and `scopes`
    default to the document's, and `extra` holds further fields for token requests.
    `on_refresh` gets each new refresh token, so that it can be kept.
    """

    def __init__(
        self,
        client_id: str,
        client_secret: str | None = None,
        *,
        token_url: str | None = None,
        scopes: Sequence[str] = (),
        refresh_token: str | None = None,
        on_refresh: Callable[[str], object] | None = None,
        username: str | None = None,
        password: str | None = None,
        extra: Mapping[str, str] | None = None,
    ) -> None:
        if (username is None) != (password is None):
            raise Error("OAuth2 takes username and password together.")
        if "" in (client_id, username, password, client_secret or refresh_token):
            raise Error("An OAuth2 client's id or credential is empty. Is its variable set?")
        self.client_id = client_id
        self.token_url = token_url
        self.scope = scopes if isinstance(scopes, str) else " ".join(scopes)
        self.extra = {name: str(value) for name, value in (extra or {}).items()}
        self._client = Client(client_id, client_secret or "")
        self._on_refresh = on_refresh
        self._form = {"grant_type": "client_credentials"} if client_secret is not None else {}
        if refresh_token:
            self._form = {"grant_type": "refresh_token", "refresh_token": refresh_token}
        elif username and password:
            self._form = {"grant_type": "password", "username": username, "password": password}
        self._form |= self.extra
        self.grant = self._form.get("grant_type", "")
        """Empty if it uses a stored login."""
        self.flows = _FLOWS.get(self.grant or "refresh_token", ("clientCredentials",))
        self.identity = digest(client_id, client_secret, token_url, self.scope, self._form)
        self._renewals: dict[tuple[str, ...], _Renewal] = {}
        """By token URL and scope, since one client may serve several services."""

    def __repr__(self) -> str:
        return f"OAuth2(client_id={self.client_id!r})"

    @property
    def secrets(self) -> list[str]:
        sent = [value for name, value in self._form.items() if is_secret_field(name)]
        return [self._client.secret, *sent]

    async def token(
        self, endpoint: Request, needed: str, rejected: Container[str], http: Http, deadline: float
    ) -> Issued:
        """`needed` is the scope that the document requires for the call. Raises `Failure`."""
        # A refresh token keeps the scope that it was given.
        scope = self.scope or ("" if self.grant == "refresh_token" else needed)
        renewal = self._renewal(endpoint.url, scope)
        if not (isinstance(token := renewal.latest, Token) and token.is_usable(rejected)):
            token = await renewal.after(
                token, partial(self._fetch, endpoint, scope, http, deadline)
            )
        return Issued(token.access_token, [*self.secrets, token.access_token, token.refresh_token])

    async def stored_token(
        self, key: LoginKey, command: str, rejected: Container[str], http: Http
    ) -> Issued:
        """`command` is the one that would store the login."""
        if (login := login_file.find(key)) is None:
            raise Refusal(f"Nothing was sent: nobody is logged in. Ask the user to run: {command}")
        if not (token := login.token).is_usable(rejected):
            if not token.refresh_token:
                raise _ended("it has no refresh token", command)
            renewal = self._renewal(login.token_url, login.id)
            renew = partial(login_file.renew, login.id, rejected, http, _LEAST_RENEWAL_SECONDS)
            try:
                token = await renewal.after(renewal.latest, renew)
            except Failure as failure:
                is_over = isinstance(failure, Denied) and not failure.is_transient
                raise (_ended(failure, command) if is_over else no_token(failure)) from None
        secrets = [login.client_secret, token.access_token, token.refresh_token]
        return Issued(token.access_token, secrets, login.id)

    def _renewal(self, *key: str) -> _Renewal:
        return self._renewals.get(key) or self._renewals.setdefault(key, _Renewal())

    async def _fetch(self, endpoint: Request, scope: str, http: Http, deadline: float) -> Token:
        if self.grant == "refresh_token":
            deadline = max(deadline, time.monotonic() + _LEAST_RENEWAL_SECONDS)
        try:
            token = await self._client.token(
                http, endpoint, {"scope": scope} | self._form, deadline
            )
        except Denied as denied:
            if denied.code != "invalid_scope" or self.scope or not scope:
                raise
            # Documents often name scopes that the provider does not know.
            with suppress(Failure):
                return await self._client.token(http, endpoint, self._form, deadline)
            raise
        if self._form.get("refresh_token", token.refresh_token) != token.refresh_token:
            self._form["refresh_token"] = token.refresh_token
            await self._hand_over(token.refresh_token)
        return token

    async def _hand_over(self, refresh_token: str) -> None:
        try:
            if self._on_refresh:
                await call_back(self._on_refresh, refresh_token)
        except Exception as error:
            name = type(error).__name__
            _log.error("on_refresh raised %s, so the new token may be unsaved.", name)


def no_token(failure: Failure) -> Refusal:
    return Refusal(f"Nothing was sent: no OAuth2 token could be had ({failure}).")


def _ended(cause: object, command: str) -> Refusal:
    return Refusal(
        f"Nothing was sent: the login has expired or was revoked ({cause}). "
        f"Ask the user to run: {command}"
    )
