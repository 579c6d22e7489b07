"""Decides whose credentials a call runs on."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from apibelt.auth import credentials
from apibelt.auth.connection import Connection
from apibelt.auth.credentials import Credentials, Identities
from apibelt.auth.oauth2 import OAuth2
from apibelt.auth.schemes import grant
from apibelt.core.errors import Refusal
from apibelt.core.secrets import Secrets, digest, secrets_in_query
from apibelt.executor.calls import Caller, Endpoint, Job
from apibelt.net.client import Http
from apibelt.net.models import Failure, Request, Response, with_headers
from apibelt.openapi.model import Scheme


class Authorizer:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._identities = Identities()
        self.secrets = Secrets()
        """Every secret that the toolbox was configured with."""

    async def authorize(self, job: Job, endpoint: Endpoint) -> None:
        connection, caller = endpoint.connection, job.caller
        is_usual = not (
            connection.name in caller.auth or connection.name in caller.headers or job.must_be_own
        )
        if is_usual and endpoint.usual:
            job.credentials, job.grant = endpoint.usual
        else:
            try:
                async with asyncio.timeout(job.deadline - time.monotonic()):
                    job.credentials = await self._credentials(endpoint, caller, job.must_be_own)
                    if job.credentials.is_given:
                        await connection.guard(endpoint.origin)
                    await self._grant(job, job.credentials, endpoint)
            except TimeoutError:
                raise Failure("getting credentials timed out", arrived=False) from None
            may_vary = credentials.is_provider(connection.auth) or self._http.client is not None
            if is_usual and job.grant and not (job.grant.tokens or may_vary):
                endpoint.usual = job.credentials, job.grant
        job.secrets |= job.credentials.secrets

    async def renew(self, job: Job, endpoint: Endpoint) -> None:
        """Replaces OAuth2 tokens that the server has rejected."""
        if job.grant and job.credentials:
            for client, token in job.grant.tokens:
                client.discard(token)
            await self._grant(job, job.credentials, endpoint)

    def apply(self, job: Job, request: Request) -> Request:
        """`request` with the job's credentials on it."""
        if not job.grant or not (job.grant.headers or job.grant.query):
            return request
        headers = with_headers(request.headers, job.grant.headers)
        return replace(
            request, headers=headers, secret_query=job.grant.query, anonymous=job.must_be_own
        )

    async def identity(self, endpoint: Endpoint, caller: Caller) -> str:
        """Who is asking. A Python function has no service, so all of the caller's logins count."""
        if endpoint.handler is None:
            must_be_own = endpoint.tool.rule.own_credentials
            return (await self._credentials(endpoint, caller, must_be_own)).identity
        logins = {digest(self._identities.of(each)) for each in caller.auth.values()}
        logins |= {
            credentials.gather(None, each, {}, None).identity for each in caller.headers.values()
        }
        return digest(sorted(logins))

    async def fetch(
        self, connection: Connection | None, request: Request, deadline: float
    ) -> Response:
        """Fetches a document, before its schemes are known, with the service's credentials."""
        auth = connection.auth if connection else None
        if isinstance(auth, Mapping):  # of several, nothing tells which one is meant
            auth = next(iter(auth.values())) if len(auth) == 1 else None
        auth = await credentials.provided(auth or self._http.client_auth)
        if isinstance(auth, OAuth2) and not auth.token_url:
            auth = None
        granted = await grant(
            auth, None, {}, partial(self._token, connection or Connection(""), deadline)
        )
        headers = with_headers(granted.headers if connection is None else {}, request.headers)
        if connection:
            headers = with_headers(with_headers(headers, connection.headers), granted.headers)
        request.headers, send = headers, partial(self._http.send, deadline=deadline)
        if granted.signer:
            from apibelt.auth.signers import send_with_auth

            return await send_with_auth(granted.signer, request, send)
        return await send(request)

    async def _credentials(
        self, endpoint: Endpoint, caller: Caller, must_be_own: bool
    ) -> Credentials:
        connection, schemes = endpoint.connection, endpoint.tool.operation.document.schemes
        auth, own_headers = (
            caller.auth.get(connection.name),
            caller.headers.get(connection.name, {}),
        )
        headers, client_query = connection.headers, self._http.client_query
        if must_be_own:
            if auth is None and not _secret_headers(own_headers, schemes):
                raise Refusal(
                    f"Nothing was sent: {endpoint.tool.name} runs only on the user's own "
                    "credential, and none came with this call. Ask the user to sign in."
                )
            headers = _without(headers, _secret_headers(headers, schemes))
        elif auth is not None or (
            own_headers and _logins(endpoint) & _secret_headers(own_headers, {})
        ):
            # Otherwise a server might go by the service's login and not by the caller's.
            headers = _without(headers, _logins(endpoint))
            is_combined = any(len(each) > 1 for each in endpoint.tool.signature.security or ())
            auth = connection.auth if auth is None and is_combined else auth
        else:
            auth = self._http.client_auth if connection.auth is None else connection.auth
        auth = await credentials.provided(auth)
        credentials.check_auth(auth, schemes)
        client_headers = self._http.client_headers
        identity = self._identities.of(auth), client_headers, client_query
        found = credentials.gather(auth, with_headers(headers, own_headers), schemes, identity)
        of_client = credentials.secrets_of(None, client_headers, schemes)
        found.secrets |= Secrets(of_client + secrets_in_query(f"?{client_query}"))
        return found

    async def _grant(self, job: Job, given: Credentials, endpoint: Endpoint) -> None:
        connection, operation = endpoint.connection, endpoint.tool.operation
        fetch_token = partial(self._token, connection, job.deadline)
        job.grant = await grant(
            given.auth, endpoint.tool.signature.security, operation.document.schemes, fetch_token
        )
        job.secrets |= Secrets(
            secret for client, _ in job.grant.tokens for secret in client.secrets
        )
        # The service's headers, then `auth`, then the caller's own headers.
        headers = with_headers(given.headers, job.grant.headers)
        job.grant.headers = with_headers(headers, job.caller.headers.get(connection.name, {}))

    async def _token(
        self, connection: Connection, deadline: float, client: OAuth2, scheme: Scheme
    ) -> str:
        return await client.token(
            await connection.token_endpoint(client, scheme), self._http, deadline
        )


def _logins(endpoint: Endpoint) -> set[str]:
    """The headers of which each is enough to log in."""
    alone = (each[0] for each in endpoint.tool.signature.security or () if len(each) == 1)
    return {
        "authorization",
        *(each.parameter.lower() for each in alone if each.location == "header"),
    }


def _secret_headers(headers: Mapping[str, Any], schemes: Mapping[str, Scheme]) -> set[str]:
    return {name.lower() for name in headers if credentials.is_credential_header(name, schemes)}


def _without(headers: dict[str, str], names: set[str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in names}
