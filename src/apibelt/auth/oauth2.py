"""OAuth2 tokens by client credentials or a refresh token."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, quote_plus, urlencode

from apibelt.core import json
from apibelt.core.concurrency import Gate, call_back
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject, as_object, as_text
from apibelt.core.secrets import Secrets, digest
from apibelt.core.text import clip
from apibelt.net.client import STOCK_HEADERS, Http
from apibelt.net.models import Failure, Request, Response, basic_token

_log = logging.getLogger("apibelt")
_FORM = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}


@dataclass(repr=False)
class _Token:
    value: str = ""
    expires: float = 0
    attempts: int = 0
    failure: str = ""
    gate: Gate = field(default_factory=Gate)


class OAuth2:
    """Pass as `auth`. Tokens are fetched when needed, and concurrent calls share one fetch.

    With `refresh_token` that grant is used, otherwise client credentials. `token_url` defaults
    to the one in the document. `on_refresh` gets each new refresh token, so that it can be kept.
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
    ) -> None:
        self.client_id = client_id
        self.token_url = token_url
        self._client_secret = client_secret or ""
        self._scope = scopes if isinstance(scopes, str) else " ".join(scopes)
        self._refresh_token = refresh_token or ""
        self._on_refresh = on_refresh
        self.identity = digest(client_id, client_secret, token_url, self._scope, refresh_token)
        self._logs_in_by_form = not client_secret
        self._tokens: dict[str, _Token] = {}
        """By token URL, since one client may serve several services."""

    def __repr__(self) -> str:
        return f"OAuth2(client_id={self.client_id!r})"

    @property
    def secrets(self) -> list[str]:
        issued = [token.value for token in list(self._tokens.values())]
        return [self._client_secret, self._refresh_token, *issued]

    def discard(self, rejected: str) -> None:
        """Forgets a rejected token, unless another call has already replaced it."""
        for token in list(self._tokens.values()):
            if token.value == rejected:
                token.expires = 0

    async def token(self, endpoint: Request, http: Http, deadline: float) -> str:
        token = self._tokens.get(endpoint.url) or self._tokens.setdefault(endpoint.url, _Token())
        if time.monotonic() < token.expires:
            return token.value
        # Shielded, since a cancelled call must not lose a refresh token that was just rotated.
        if failure := await asyncio.shield(self._renew(token, endpoint, http, deadline)):
            raise Refusal(f"Nothing was sent: no OAuth2 token could be had ({failure}).")
        return token.value

    async def _renew(self, token: _Token, endpoint: Request, http: Http, deadline: float) -> str:
        """Returns what went wrong. Calls that waited for one attempt share its outcome."""
        attempts = token.attempts
        async with token.gate:
            if token.attempts == attempts and time.monotonic() >= token.expires:
                try:
                    await self._accept(token, await self._ask(endpoint, http, deadline))
                    token.failure = ""
                except Failure as failure:
                    token.failure = str(failure)
                token.attempts += 1
            return token.failure

    async def _ask(self, endpoint: Request, http: Http, deadline: float) -> Response:
        response = await http.send(self._request(endpoint, self._logs_in_by_form), deadline)
        if response.status == 503:
            response = await http.send(self._request(endpoint, self._logs_in_by_form), deadline)
        if response.status in (400, 401) and not self._logs_in_by_form:
            # Servers differ on where they want the client's secret.
            response = await http.send(self._request(endpoint, True), deadline)
            self._logs_in_by_form = response.status == 200
        return response

    def _request(self, endpoint: Request, logs_in_by_form: bool) -> Request:
        grant = "refresh_token" if self._refresh_token else "client_credentials"
        form = {"grant_type": grant, "refresh_token": self._refresh_token, "scope": self._scope}
        headers = STOCK_HEADERS | _FORM
        if logs_in_by_form:
            form |= {"client_id": self.client_id, "client_secret": self._client_secret}
        else:
            login = f"{quote_plus(self.client_id)}:{quote_plus(self._client_secret)}"
            headers["Authorization"] = f"Basic {basic_token(login)}"
        body = urlencode({name: value for name, value in form.items() if value}).encode()
        return replace(endpoint, headers=headers, body=body, anonymous=True)

    async def _accept(self, token: _Token, response: Response) -> None:
        answer: JsonObject = dict(parse_qsl(response.body.decode(errors="replace")))
        with contextlib.suppress(*json.NOT_JSON):
            answer = as_object(json.decode(response.body))
        if not (issued := as_text(answer.get("access_token"))):
            said = " ".join(as_text(answer.get(key)) for key in ("error", "error_description"))
            said = clip(Secrets(self.secrets, 4).mask(said), 300)
            raise Failure(f"the token endpoint answered HTTP {response.status} {said}".strip())
        lifetime = str(answer.get("expires_in", "")).partition(".")[0]
        seconds = max(int(lifetime), 1) if lifetime.isdecimal() else math.inf
        token.value = issued
        token.expires = time.monotonic() + max(seconds * 0.9, seconds - 30)
        rotated = as_text(answer.get("refresh_token"))
        if self._refresh_token and rotated not in ("", self._refresh_token):
            self._refresh_token = rotated
            if self._on_refresh:
                try:
                    await call_back(self._on_refresh, rotated)
                except Exception as error:
                    _log.error(
                        "on_refresh raised %s, so the new token may be unsaved.",
                        type(error).__name__,
                    )
