"""Decides whose credentials a call runs on."""

from collections.abc import Mapping
from typing import Any

from apibelt.core.errors import Refusal
from apibelt.core.messages import Request, Response, with_headers
from apibelt.core.secrets import Secrets, digest
from apibelt.executor import credentials
from apibelt.executor.access import Access
from apibelt.executor.credentials import Credentials, Identities
from apibelt.executor.job import Caller, Endpoint, Job
from apibelt.executor.oauth import OAuth2
from apibelt.executor.placement import grant
from apibelt.net.http import Http
from apibelt.openapi.model import Scheme


class Authorizer:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._identities = Identities()
        self.secrets = Secrets()
        """Every secret that the toolbox was configured with."""
        self._client_identity: object = None
        if (client := http.client) is not None:
            headers = dict(client.headers)
            login = getattr(client.auth, "_auth_header", "")
            self.secrets = Secrets(credentials.secrets_of(login or None, headers, {}))
            auth = login or self._identities.of(client.auth)
            self._client_identity = headers, str(client.params), auth

    async def credentials_of(self, endpoint: Endpoint, caller: Caller) -> Credentials:
        access, schemes = endpoint.access, endpoint.tool.operation.document.schemes
        own_auth, own_headers = caller.auth.get(access.name), caller.headers.get(access.name, {})
        auth, headers = access.auth if own_auth is None else own_auth, access.headers
        if endpoint.tool.rule.own_credentials:
            if own_auth is None and not _secret_headers(own_headers, schemes):
                raise Refusal(
                    f"Nothing was sent: {endpoint.tool.name} runs only on the user's own "
                    "credential, and none came with this call. Ask the user to sign in."
                )
            auth, headers = own_auth, _without(headers, _secret_headers(headers, schemes))
        elif own_auth is not None:
            # Otherwise a server might go by the service's login and not by the caller's.
            headers = _without(headers, {"authorization"})
        auth = await credentials.provided(auth)
        credentials.check_auth(auth, schemes)
        identity = self._client_identity, self._identities.of(auth)
        return credentials.gather(auth, with_headers(headers, own_headers), schemes, identity)

    async def authorize(self, job: Job, endpoint: Endpoint, deadline: float) -> None:
        access, caller = endpoint.access, job.caller
        is_usual = access.name not in caller.auth and access.name not in caller.headers
        if is_usual and endpoint.usual:
            job.credentials, job.grant = endpoint.usual
        else:
            job.credentials = await self.credentials_of(endpoint, caller)
            if job.credentials.is_given:
                await access.guard(endpoint.origin)
            await self._grant(job, job.credentials, endpoint, deadline)
            if (
                is_usual
                and job.grant
                and not job.grant.tokens
                and not credentials.is_provider(access.auth)
            ):
                endpoint.usual = job.credentials, job.grant
        job.secrets |= job.credentials.secrets

    def identity_of(self, caller: Caller) -> str:
        """Tells callers apart where no service is involved, as for a Python function."""
        auth = {digest(self._identities.of(each)) for each in caller.auth.values()}
        headers = {
            credentials.gather(None, each, {}, None).identity for each in caller.headers.values()
        }
        return digest(sorted(auth), sorted(headers))

    async def fetch(self, access: Access, request: Request, deadline: float) -> Response:
        """Fetches a document with the service's credentials, before its schemes are known."""
        auth = None if isinstance(access.auth, Mapping) else await credentials.provided(access.auth)
        if isinstance(auth, OAuth2) and not auth.token_url:
            auth = None

        async def fetch_token(client: OAuth2, scheme: Scheme) -> str:
            return await client.token(
                await access.token_endpoint(client, scheme), self._http, deadline
            )

        granted = await grant(auth, None, {}, fetch_token)
        request.headers = with_headers(
            with_headers(request.headers, access.headers), granted.headers
        )
        if granted.signer:
            from apibelt.net.borrowed import send_with_auth

            return await send_with_auth(
                granted.signer, request, lambda signed: self._http.send(signed, deadline)
            )
        return await self._http.send(request, deadline)

    async def renew(self, job: Job, endpoint: Endpoint, deadline: float) -> None:
        """Replaces OAuth2 tokens that the server has rejected."""
        if job.grant and job.credentials:
            for client, token in job.grant.tokens:
                client.discard(token)
            await self._grant(job, job.credentials, endpoint, deadline)

    def apply(self, job: Job, request: Request) -> Request:
        """`request` with the job's credentials on it."""
        if not job.grant or not (job.grant.headers or job.grant.query):
            return request
        headers = with_headers(request.headers, job.grant.headers)
        return Request(
            request.method, request.url, headers, request.body, job.grant.query, request.public_only
        )

    async def _grant(
        self, job: Job, given: Credentials, endpoint: Endpoint, deadline: float
    ) -> None:
        access, operation = endpoint.access, endpoint.tool.operation

        async def fetch_token(client: OAuth2, scheme: Scheme) -> str:
            token = await client.token(
                await access.token_endpoint(client, scheme), self._http, deadline
            )
            job.secrets |= Secrets(client.secrets)
            return token

        job.grant = await grant(
            given.auth, operation.security, operation.document.schemes, fetch_token
        )
        # The service's headers, then `auth`, then the caller's own headers.
        headers = with_headers(given.headers, job.grant.headers)
        job.grant.headers = with_headers(headers, job.caller.headers.get(access.name, {}))


def _secret_headers(headers: Mapping[str, Any], schemes: Mapping[str, Scheme]) -> set[str]:
    return {name.lower() for name in headers if credentials.is_credential_header(name, schemes)}


def _without(headers: dict[str, str], names: set[str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in names}
