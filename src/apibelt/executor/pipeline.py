"""The steps that every call goes through, in order."""

import asyncio
import logging
import time
import traceback
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from apibelt.auth.resolve import Authorizer
from apibelt.core.errors import Error, Refusal
from apibelt.core.types import Allow, ToolCall
from apibelt.executor import batching, policy
from apibelt.executor.arguments.parse import parse_arguments
from apibelt.executor.audit import Audit
from apibelt.executor.cache import read_through, slot_for
from apibelt.executor.calls import Endpoint, Job
from apibelt.executor.preparing import prepare
from apibelt.executor.runners.http import Sender
from apibelt.executor.stores import Store
from apibelt.net.client import Http
from apibelt.net.models import Failure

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
                    job.error = _with_doubt("The call was cancelled.", job)
                    job.decision = (
                        job.decision if job.decision in ("allowed", "approved") else "cancelled"
                    )
            await self._record(unfinished)
            raise

    async def preview(self, job: Job, audit: bool) -> policy.PendingCall | None:
        """What `approve` would be asked about, if the job is valid and needs approval."""
        if job.endpoint and job.error is None and not self._is_allowed(job.endpoint):
            self._start(job)
            with _failures_end(job):
                prepare(job, job.endpoint)
                await self._authorize(job, job.endpoint)
                if audit and self._audit:
                    job.decision = "pending"
                    await self._audit.before(job, "question")
                return policy.pending(job, job.endpoint)
        return None

    async def _run_step(self, jobs: list[Job], asking: asyncio.Lock) -> None:
        await _together([self._admit(job, asking) for job in jobs])
        admitted = [job for job in jobs if job.error is None]
        if len(admitted) == 1:
            await self._perform(admitted[0])
        elif admitted:
            sharing = batching.equal_reads(admitted)
            groups = batching.mergeable(list(sharing))
            await _together([self._perform_merged(group) for group in groups])
            for first, others in sharing.items():
                for job in others:
                    _adopt(job, first, "shared")

    async def _record(self, jobs: list[Job]) -> None:
        for job in jobs:
            job.is_recorded = True
            if self._audit:
                await self._audit.finish(job)

    def _start(self, job: Job) -> None:
        """Starts the job's clock."""
        timeout = (job.endpoint and job.endpoint.tool.rule.timeout) or self.settings.timeout
        job.secrets |= self.authorizer.secrets
        job.started = time.monotonic()
        job.deadline = job.started + timeout

    async def _admit(self, job: Job, asking: asyncio.Lock) -> None:
        self._start(job)
        endpoint = job.endpoint
        if job.error is not None or endpoint is None:
            with suppress(Refusal):  # for the record only
                job.given = parse_arguments(job.call.arguments)[0]
            return
        with _failures_end(job):
            prepare(job, endpoint)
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
                self._start(job)
            job.decision = "allowed" if is_allowed else "approved"

    def _is_allowed(self, endpoint: Endpoint) -> bool:
        return endpoint.tool.risk in policy.ALLOWED_RISKS[self.settings.allow]

    async def _authorize(self, job: Job, endpoint: Endpoint) -> None:
        if endpoint.handler is None:
            await self.authorizer.authorize(job, endpoint)

    async def _perform(self, job: Job) -> None:
        endpoint, request = job.endpoint, job.request
        assert endpoint is not None
        send = partial(self._sender.send, job, endpoint, self.settings.retries)
        with _failures_end(job):
            if self._audit and not endpoint.is_read:
                await self._audit.before(job, "intent")
            if request is None:
                await self._call_function(job, endpoint)
            elif endpoint.is_read:
                job.response = await read_through(self._store, job, request, send)
            else:
                try:
                    job.response = await send(request)
                finally:
                    pause = _PAUSE_AFTER_UNKNOWN_SECONDS if job.is_in_doubt else 0
                    await self._store.invalidate(endpoint.connection.scope, pause)

    async def _call_function(self, job: Job, endpoint: Endpoint) -> None:
        assert endpoint.handler is not None
        await self._sender.keep_to_rate_of(endpoint, job)
        try:
            async with asyncio.timeout(job.deadline - time.monotonic()) as clock:
                job.value = await endpoint.handler(job.arguments, job.caller)
        except Refusal:
            raise
        except (Exception, SystemExit) as error:
            if clock.expired():
                job.is_in_doubt = not endpoint.is_read
                raise Failure("it timed out") from None
            raise Refusal(f"{endpoint.tool.name} raised {type(error).__name__}: {error}") from None

    async def _perform_merged(self, jobs: list[Job]) -> None:
        if len(jobs) > 1:
            slots = {job: slot for job in jobs if (slot := await slot_for(self._store, job))}
            for job, slot in slots.items():
                job.response = slot.serve()
            missed = [job for job in jobs if job.response is None]
            jobs = await self._ask_in_bulk(missed) if len(missed) > 1 else missed
            for job in slots.keys() & missed:
                if job.response:
                    await slots[job].keep(job.response, job.age or 0)
        await _together([self._perform(job) for job in jobs])

    async def _ask_in_bulk(self, jobs: list[Job]) -> list[Job]:
        """Returns the jobs that must still be sent one by one."""
        first, single, alone = jobs[0], jobs[0].endpoint, jobs
        assert single and single.bulk and single.tool.rule.merge
        bulk, merge = single.bulk, single.tool.rule.merge
        call = ToolCall(bulk.tool.name, batching.bulk_arguments(jobs, merge, bulk))
        merged = Job(call, first.caller, bulk, secrets=first.secrets, deadline=first.deadline)
        merged.must_be_own = first.must_be_own
        with _failures_end(merged):
            prepare(merged, bulk, with_aliases=False)
            await self._authorize(merged, bulk)
            await self._sender.keep_to_rate_of(single, merged)
            await self._perform(merged)
        # One bad value can fail a whole bulk request, so then each call goes by itself.
        if merged.response and merged.response.status in (401, 429):
            alone = []
        elif merged.response and not merged.is_error:
            alone = batching.hand_out(jobs, merge, bulk, merged.response)
        for job in set(jobs) - set(alone):
            _adopt(job, merged, "merged")
        return alone


def _adopt(job: Job, sent: Job, how: Literal["shared", "merged"]) -> None:
    job.cache, job.age, job.retries, job.secrets = how, sent.age, sent.retries, sent.secrets
    if job.response is None and job.error is None:
        job.response, job.error = sent.response, sent.error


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
        is_sent = failure.may_have_arrived or job.is_in_doubt
        job.error = _with_doubt(
            f"{'The call failed' if is_sent else 'Nothing was sent'}: {failure}.", job
        )
    except Error as error:
        job.error, job.wrong_arguments = (
            _with_doubt(str(error), job),
            getattr(error, "fields", None),
        )
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise  # as opposed to a user's callback awaiting something that was cancelled
        _log.error("%r failed: %s", job.call.name[:64], job.secrets.mask(traceback.format_exc()))
        job.error = _with_doubt(f"The call failed unexpectedly ({type(error).__name__}).", job)


def _with_doubt(message: str, job: Job) -> str:
    return f"{message} {UNKNOWN_OUTCOME}" if job.is_in_doubt else message
