"""Sends one request: with credentials, within limits, and again where that is safe."""

import asyncio
import random
import time

from apibelt.core.messages import Failure, Request, Response, retry_after
from apibelt.core.secrets import Secrets
from apibelt.executor.authorizing import Authorizer
from apibelt.executor.job import Endpoint, Job
from apibelt.executor.store import Store
from apibelt.net.http import Http

_PASSING_STATUSES = frozenset({408, 429, 502, 503, 504})
_FIRST_BACKOFF_SECONDS = 0.25


class Sender:
    def __init__(self, http: Http, store: Store, authorizer: Authorizer) -> None:
        self._http = http
        self._store = store
        self._authorizer = authorizer

    async def send(
        self, job: Job, endpoint: Endpoint, request: Request, deadline: float, retries: int
    ) -> Response:
        """Raises `Failure` or `Refusal`."""
        tool = endpoint.tool
        may_repeat = tool.risk == "read" or tool.signature.idempotency_header is not None
        may_renew, has_arrived = True, False
        while True:
            wait = _FIRST_BACKOFF_SECONDS * 2**job.retries * random.uniform(0.5, 1)
            try:
                response = await self._attempt(job, endpoint, request, deadline)
            except Failure as failure:
                has_arrived = failure.may_have_arrived = has_arrived or failure.may_have_arrived
                is_safe = may_repeat or not has_arrived
                if not (is_safe and failure.may_pass and _has_room(job, retries, wait, deadline)):
                    raise
            else:
                if response.status == 401 and may_renew and job.grant and job.grant.tokens:
                    may_renew = False
                    await self._authorizer.renew(job, endpoint, deadline)
                    continue
                if response.status not in _PASSING_STATUSES or not may_repeat:
                    return response
                has_arrived = True
                wait = max(retry_after(response) or 0, wait)
                if not _has_room(job, retries, wait, deadline):
                    return response
            job.retries += 1
            await asyncio.sleep(wait)

    async def wait_for_rate(self, endpoint: Endpoint, deadline: float) -> None:
        scope = endpoint.access.scope
        for key, rate in (
            (f"{scope} {endpoint.tool.name}", endpoint.rate),
            (scope, endpoint.access.rate),
        ):
            if rate:
                patience = deadline - time.monotonic()
                wait = await self._store.reserve(key, rate, patience)
                if wait > patience:
                    raise Failure(
                        f"the rate limit is reached; try again in {wait:.0f} s",
                        arrived=False,
                        passing=False,
                    )
                await asyncio.sleep(wait)

    async def _attempt(
        self, job: Job, endpoint: Endpoint, request: Request, deadline: float
    ) -> Response:
        access = endpoint.access
        try:
            await access.gate.enter(deadline - time.monotonic())
        except TimeoutError:
            raise Failure("too many calls are waiting", arrived=False, passing=False) from None
        try:
            if endpoint.rate or access.rate:
                await self.wait_for_rate(endpoint, deadline)
            request = self._authorizer.apply(job, request)
            if job.grant and job.grant.signer:
                return await self._send_signed(job, job.grant.signer, request, deadline)
            return await self._http.send(request, deadline)
        finally:
            access.gate.leave()

    async def _send_signed(
        self, job: Job, signer: object, request: Request, deadline: float
    ) -> Response:
        from apibelt.net.borrowed import send_with_auth

        has_sent = False

        async def send(signed: Request) -> Response:
            nonlocal has_sent
            has_sent = True
            added = [
                value
                for name, value in signed.headers.items()
                if request.headers.get(name) != value
            ]
            added += [pair.partition("=")[2] for pair in signed.secret_query.split("&")]
            job.secrets |= Secrets(added + [value.partition(" ")[2] for value in added])
            return await self._http.send(signed, deadline)

        try:
            async with asyncio.timeout(deadline - time.monotonic() + 0.1):
                return await send_with_auth(signer, request, send)
        except Failure:
            raise
        except Exception as error:
            message = f"the auth object raised {type(error).__name__}"
            raise Failure(message, arrived=has_sent, passing=False) from error


def _has_room(job: Job, retries: int, wait: float, deadline: float) -> bool:
    return job.retries < retries and time.monotonic() + wait < deadline
