"""Sends one request: with credentials, within limits, and again where that is safe."""

import asyncio
import random
import re
import time
from dataclasses import replace

from apibelt.auth.resolve import Authorizer
from apibelt.core.rules import Rate
from apibelt.core.secrets import Secrets, is_secret_name
from apibelt.executor.calls import Endpoint, Job
from apibelt.executor.stores import Store
from apibelt.net.client import Http
from apibelt.net.models import Failure, Request, Response, retry_after

_PASSING_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
# A gateway gave up, but the server behind it may still be at work.
_DOUBTFUL_STATUSES = (502, 504)
_FIRST_BACKOFF_SECONDS = 0.25
_ORDINARY_HEADER = re.compile(r"content-|accept|date|time|user|host|version|-id$", re.IGNORECASE)


class Sender:
    def __init__(self, http: Http, store: Store, authorizer: Authorizer) -> None:
        self._http = http
        self._store = store
        self._authorizer = authorizer

    async def send(self, job: Job, endpoint: Endpoint, retries: int, request: Request) -> Response:
        """Raises `Failure` or `Refusal`."""
        may_repeat = endpoint.is_read or endpoint.tool.signature.idempotency_header is not None
        may_renew = True
        while True:
            wait = _FIRST_BACKOFF_SECONDS * 2**job.retries * random.uniform(0.5, 1)
            try:
                response = await self._attempt(job, endpoint, request)
            except Failure as failure:
                is_safe = may_repeat or not failure.may_have_arrived
                if not (is_safe and failure.is_transient and _has_room(job, retries, wait)):
                    raise
            else:
                if response.status == 401 and may_renew and job.grant and job.grant.tokens:
                    may_renew = False
                    await self._authorizer.renew(job, endpoint)
                    continue
                if response.status not in _PASSING_STATUSES or not may_repeat:
                    return response
                wait = max(retry_after(response) or 0, wait)
                if not _has_room(job, retries, wait):
                    return response
            job.retries += 1
            await asyncio.sleep(wait)

    async def keep_to_rate_of(self, endpoint: Endpoint, job: Job) -> None:
        if endpoint.rate:
            await self._keep_to(endpoint.rate, job, endpoint.connection.scope, endpoint.tool.name)

    async def _keep_to(self, rate: Rate, job: Job, *key: str) -> None:
        timeout = job.deadline - time.monotonic()
        wait = await self._store.reserve(" ".join(key), rate, timeout)
        if wait > timeout:
            message = f"the rate limit is reached; try again in {wait:.0f} s"
            raise Failure(message, arrived=False, transient=False)
        await asyncio.sleep(wait)

    async def _attempt(self, job: Job, endpoint: Endpoint, request: Request) -> Response:
        connection = endpoint.connection
        await self.keep_to_rate_of(endpoint, job)  # before taking a slot that others could use
        try:
            await connection.gate.enter(job.deadline - time.monotonic())
        except TimeoutError:
            raise Failure("too many calls are waiting", arrived=False, transient=False) from None
        was_in_doubt = job.is_in_doubt
        try:
            if connection.rate:
                await self._keep_to(connection.rate, job, connection.scope, connection.name, "*")
            request = self._authorizer.apply(job, request)
            job.is_in_doubt = not endpoint.is_read
            if job.grant and job.grant.signer:
                response = await self._send_signed(job, job.grant.signer, request)
            else:
                response = await self._http.send(request, job.deadline)
        except Failure as failure:
            job.is_in_doubt &= was_in_doubt or failure.may_have_arrived
            raise
        finally:
            connection.gate.leave()
        job.is_in_doubt &= response.status in _DOUBTFUL_STATUSES or (
            was_in_doubt and response.is_error
        )
        return response

    async def _send_signed(self, job: Job, signer: object, request: Request) -> Response:
        from apibelt.auth.signers import send_with_auth

        has_sent = False

        async def send(signed: Request) -> Response:
            nonlocal has_sent
            has_sent = True
            added = [pair.partition("=")[2] for pair in signed.secret_query.split("&")]
            for name, value in signed.headers.items() - request.headers.items():
                if is_secret_name(name) or not _ORDINARY_HEADER.search(name):
                    added += [value, value.partition(" ")[2]]
            job.secrets |= Secrets(added)
            return await self._http.send(replace(signed, anonymous=job.must_be_own), job.deadline)

        try:
            async with asyncio.timeout(job.deadline - time.monotonic() + 0.1):
                return await send_with_auth(signer, request, send)
        except Failure:
            raise
        except Exception as error:
            message = f"the auth object raised {type(error).__name__}"
            raise Failure(message, arrived=has_sent, transient=False) from error


def _has_room(job: Job, retries: int, wait: float) -> bool:
    return job.retries < retries and time.monotonic() + wait < job.deadline
