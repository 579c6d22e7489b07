"""The steps that every call goes through, in order."""

import asyncio
import logging
import time
import traceback
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal
from uuid import uuid4

from apibelt.core import jsontext
from apibelt.core.calls import Allow, ToolCall
from apibelt.core.errors import Error, Refusal
from apibelt.core.messages import Failure, Request, Response
from apibelt.core.shapes import set_at
from apibelt.executor import batching, policy
from apibelt.executor.audit import Audit
from apibelt.executor.authorizing import Authorizer
from apibelt.executor.cache import read_through
from apibelt.executor.job import Endpoint, Job
from apibelt.executor.mending import parse_arguments
from apibelt.executor.sending import Sender
from apibelt.executor.store import Store
from apibelt.net.http import Http

UNKNOWN_OUTCOME = "The outcome is unknown: it may have been carried out. Check before trying again."

# A write that timed out may still land, so nothing is cached for this long after one.
_PAUSE_AFTER_UNKNOWN_SECONDS = 60
_log = logging.getLogger("apibelt")


@dataclass(slots=True)
class Settings:
    allow: Allow
    approve: Callable[[policy.PendingCall], Any] | None
    timeout: float
    retries: int
    max_result_chars: int


class Executor:
    def __init__(self, settings: Settings, http: Http, store: Store, audit: Audit | None) -> None:
        self.settings = settings
        self.authorizer = Authorizer(http)
        self._store = store
        self._audit = audit
        self._sender = Sender(http, store, self.authorizer)

    async def run(self, jobs: list[Job]) -> None:
        """Gives each job of one turn its outcome."""
        asking = asyncio.Lock()  # one question at a time

        async def run_lane(steps: list[list[Job]]) -> None:
            for step in steps:
                await self._run_step(step, asking)
                await self._record(step)

        try:
            lanes = [[jobs]] if len(jobs) == 1 else batching.lanes(jobs)
            await _together([run_lane(steps) for steps in lanes])
        except asyncio.CancelledError:
            unfinished = [job for job in jobs if not job.is_recorded]
            for job in unfinished:
                job.secrets |= self.authorizer.secrets
                if job.response is None and job.error is None:
                    job.error = "The call was cancelled."
            await self._record(unfinished)
            raise

    async def preview(self, job: Job) -> policy.PendingCall | None:
        """What `approve` would be asked about, if the job is valid and needs approval."""
        if job.endpoint and job.error is None and not self._is_allowed(job.endpoint):
            job.secrets = self.authorizer.secrets
            with _failures_end(job):
                self._prepare(job, job.endpoint)
                await self._authorize(job, job.endpoint)
                return policy.pending(job, job.endpoint)
        return None

    async def _run_step(self, jobs: list[Job], asking: asyncio.Lock) -> None:
        admitted = [job for job in jobs if await self._admit(job, asking)]
        if len(admitted) == 1:
            await self._perform(admitted[0])
        elif admitted:
            sharing = batching.equal_reads(admitted)
            groups = batching.mergeable(list(sharing))
            await _together([self._perform_merged(group) for group in groups])
            for first, others in sharing.items():
                for job in others:
                    _adopt(job, first, "shared")
                    job.response, job.error = first.response, first.error

    async def _record(self, jobs: list[Job]) -> None:
        for job in jobs:
            job.is_recorded = True
            if self._audit:
                await self._audit.finish(job)

    async def _admit(self, job: Job, asking: asyncio.Lock) -> bool:
        job.secrets, job.started = self.authorizer.secrets, time.monotonic()
        endpoint = job.endpoint
        with _failures_end(job):
            if job.error is not None or endpoint is None:
                with suppress(Refusal):
                    job.given = parse_arguments(job.call.arguments)[0]
                return False
            self._prepare(job, endpoint)
            job.decision = "refused"
            approve = job.caller.approve or self.settings.approve
            is_allowed = self._is_allowed(endpoint)
            if not is_allowed and approve is None:
                raise policy.refusal(endpoint, self.settings.allow)
            await self._authorize(job, endpoint)
            if approve and not is_allowed:
                job.decision = "declined"
                async with asking:
                    if not await policy.ask(approve, policy.pending(job, endpoint)):
                        raise Refusal(f"Nothing was sent: {endpoint.tool.name} was not approved.")
                job.started = time.monotonic()
            job.decision = "allowed" if is_allowed else "approved"
        return job.error is None

    def _is_allowed(self, endpoint: Endpoint) -> bool:
        return endpoint.tool.risk in policy.ALLOWED_RISKS[self.settings.allow]

    def _prepare(self, job: Job, endpoint: Endpoint, *, with_aliases: bool = True) -> None:
        signature = endpoint.tool.signature
        job.given, text = parse_arguments(job.call.arguments)
        job.given, job.arguments = endpoint.validator.check(job.given, text, with_aliases)
        if signature.defaults or signature.fixed:
            job.arguments = jsontext.copy(signature.defaults | job.arguments)
            for path, value in signature.fixed.items():
                set_at(job.arguments, path, jsontext.copy(value))
        if endpoint.check:
            endpoint.check(job.arguments)
        if endpoint.handler is None:
            job.request = request = endpoint.encoder.encode(job.arguments)
            request.url, request.public_only = (
                job.next_url or request.url,
                endpoint.access.public_only,
            )
            if signature.idempotency_header and endpoint.tool.risk != "read":
                request.headers.setdefault(signature.idempotency_header, str(uuid4()))

    async def _authorize(self, job: Job, endpoint: Endpoint) -> None:
        if endpoint.handler is None:
            await self.authorizer.authorize(job, endpoint, self._deadline(endpoint))

    def _deadline(self, endpoint: Endpoint) -> float:
        return time.monotonic() + (endpoint.tool.rule.timeout or self.settings.timeout)

    async def _perform(self, job: Job) -> None:
        endpoint, request = job.endpoint, job.request
        assert endpoint is not None
        deadline = self._deadline(endpoint)

        async def send(request: Request) -> Response:
            return await self._sender.send(job, endpoint, request, deadline, self.settings.retries)

        with _failures_end(job):
            if self._audit and endpoint.tool.risk != "read":
                await self._audit.intend(job)
            if request is None:
                await self._call_function(job, endpoint, deadline)
            elif endpoint.tool.risk == "read":
                job.response = await read_through(self._store, job, endpoint, request, send)
            else:
                await self._write(job, endpoint.access.scope, send(request))

    async def _write(self, job: Job, scope: str, sending: Coroutine[Any, Any, Response]) -> None:
        is_settled = False
        try:
            job.response = await sending
            is_settled = job.response.status not in (502, 504)
        except Failure as failure:
            is_settled = not failure.may_have_arrived
            raise
        finally:
            await self._store.invalidate(scope, 0 if is_settled else _PAUSE_AFTER_UNKNOWN_SECONDS)

    async def _call_function(self, job: Job, endpoint: Endpoint, deadline: float) -> None:
        assert endpoint.handler is not None
        await self._sender.wait_for_rate(endpoint, deadline)
        try:
            async with asyncio.timeout(deadline - time.monotonic()) as clock:
                job.value = await endpoint.handler(job.arguments, job.caller)
        except Refusal:
            raise
        except Exception as error:
            if clock.expired():
                raise Failure("it timed out") from None
            raise Refusal(f"{endpoint.tool.name} raised {type(error).__name__}: {error}") from None

    async def _perform_merged(self, jobs: list[Job]) -> None:
        endpoint = jobs[0].endpoint
        if len(jobs) > 1 and endpoint and endpoint.bulk and (merge := endpoint.tool.rule.merge):
            bulk = endpoint.bulk
            call = ToolCall(bulk.tool.name, batching.bulk_arguments(jobs, merge, bulk))
            merged = Job(call, jobs[0].caller, bulk, secrets=jobs[0].secrets)
            with _failures_end(merged):
                self._prepare(merged, bulk, with_aliases=False)
                await self._authorize(merged, bulk)
                await self._perform(merged)
            response = merged.response
            if response and not merged.is_error and batching.hand_out(jobs, merge, response):
                for job in jobs:
                    _adopt(job, merged, "merged")
                return
        # One bad value can fail a whole bulk request, so then each call goes by itself.
        await _together([self._perform(job) for job in jobs])


def _adopt(job: Job, sent: Job, how: Literal["shared", "merged"]) -> None:
    job.cache, job.age, job.retries, job.secrets = how, sent.age, sent.retries, sent.secrets


async def _together(works: list[Coroutine[Any, Any, None]]) -> None:
    if len(works) == 1:
        await works[0]
        return
    async with asyncio.TaskGroup() as group:
        for work in works:
            group.create_task(work)


@contextmanager
def _failures_end(job: Job) -> Iterator[None]:
    """Whatever goes wrong ends this job with a message, and touches no other."""
    try:
        yield
    except Failure as failure:
        is_write = job.endpoint is not None and job.endpoint.tool.risk != "read"
        unknown = f" {UNKNOWN_OUTCOME}" if is_write and failure.may_have_arrived else ""
        sent = "The call failed" if failure.may_have_arrived else "Nothing was sent"
        job.error = f"{sent}: {failure}.{unknown}"
    except Error as error:
        job.error, job.wrong_arguments = str(error), getattr(error, "fields", None)
    except Exception as error:
        _log.error("%r failed: %s", job.call.name[:64], job.secrets.mask(traceback.format_exc()))
        job.error = f"The call failed unexpectedly ({type(error).__name__})."
