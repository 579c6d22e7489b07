"""Takes calls to their tools, and their outcomes back as results."""

import logging
from functools import cached_property, partial
from typing import Any

from apibelt.auth.connection import Connection
from apibelt.builtin_tools import search as builtins
from apibelt.converters.pagination.next_page import Page
from apibelt.converters.responses import render as rendering
from apibelt.converters.responses.decode import Decoded
from apibelt.converters.tools.names import key_of
from apibelt.converters.tools.tool import Tool
from apibelt.core.concurrency import in_thread, off_loop
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject
from apibelt.core.rules import Rule
from apibelt.core.types import Result, ToolCall
from apibelt.discovery.registered.endpoint import local_document
from apibelt.discovery.registry import Registry
from apibelt.discovery.service import Selection, Service
from apibelt.discovery.snapshot import Snapshot
from apibelt.executor.arguments.parse import parse_arguments
from apibelt.executor.calls import Caller, Endpoint, Job
from apibelt.executor.pages import add_pages
from apibelt.executor.pipeline import Executor
from apibelt.executor.policy import PendingCall
from apibelt.executor.results import Presenter, read_job
from apibelt.executor.stores import Store
from apibelt.net.client import Http
from apibelt.net.urls import origin_of

MAX_CALLS_PER_TURN = 1000

_log = logging.getLogger("apibelt")


class Dispatcher:
    def __init__(self, registry: Registry, executor: Executor, store: Store, http: Http) -> None:
        self._registry = registry
        self._executor = executor
        self._http = http
        self._presenter = Presenter(executor, store)

    def built_in(self, name: str) -> Tool:
        return self._built_ins[name].tools[name]

    async def run(self, calls: list[ToolCall], caller: Caller) -> list[Result]:
        snapshot = self._registry.snapshot
        jobs = [self._job(call, caller, snapshot) for call in calls]
        for job in jobs[MAX_CALLS_PER_TURN:]:
            job.error = f"Nothing was sent: a turn runs at most {MAX_CALLS_PER_TURN} calls."
        await self._executor.run(jobs)
        return [await self._result(job, snapshot) for job in jobs]

    async def call(self, call: ToolCall, caller: Caller, select: str | None, pages: int) -> Result:
        snapshot = self._registry.snapshot
        job = self._job(call, caller, snapshot)
        try:
            if select:
                rendering.compile_select(select)  # before anything is sent
        except Refusal as refusal:
            job.error = f"Nothing was sent: {refusal}"
        await self._executor.run([job])
        return await self._result(job, snapshot, select, pages)

    async def preview(self, call: ToolCall, caller: Caller, audit: bool) -> PendingCall | None:
        return await self._executor.preview(self._job(call, caller, self._registry.snapshot), audit)

    def _job(self, call: ToolCall, caller: Caller, snapshot: Snapshot) -> Job:
        if call.refusal:
            return Job(call, caller, None, error=call.refusal)
        if call.name == "call_tool":
            try:
                call = self._unwrap(call)
            except Refusal as refusal:
                return Job(call, caller, None, error=str(refusal))
        endpoint = self._endpoint(snapshot, call.name)
        return Job(
            call, caller, endpoint, error=None if endpoint else snapshot.why_unknown(call.name)
        )

    def _unwrap(self, call: ToolCall) -> ToolCall:
        """The inner call takes its place, and so meets its own tool's policy."""
        given = parse_arguments(call.arguments)[0]
        name = given.pop("name", None)
        if not isinstance(name, str) or name == "call_tool":
            raise Refusal("Nothing was sent: call_tool needs the name of a tool from search_tools.")
        if "arguments" in given and len(given) > 1:
            raise Refusal("Nothing was sent: put all of the tool's arguments inside `arguments`.")
        return ToolCall(name, given.get("arguments", given), call.id)

    def _service(self, snapshot: Snapshot, name: str) -> Service | None:
        if tool := snapshot.tools.get(name):
            return None if tool.problem else snapshot.services[tool.service]
        return self._built_ins.get(name)

    def _endpoint(self, snapshot: Snapshot, name: str) -> Endpoint | None:
        service = self._service(snapshot, name)
        return service.endpoint(service.tools[name]) if service else None

    async def _result(
        self, job: Job, snapshot: Snapshot, select: str | None = None, pages: int = 1
    ) -> Result:
        if job.error is not None or job.endpoint is None:
            return self._presenter.failure(job, job.error or "")
        if isinstance(job.value, Result):
            return job.value
        try:
            reading, page = await self._read(job, snapshot)
            size = job.size
            if pages > 1 and (page.has_more or page.untried) and job.endpoint.is_read:
                fetch = partial(self._fetch_page, snapshot)
                page, size = await add_pages(job, reading, page, pages, fetch)
            return await self._presenter.present(
                job, reading, page, select or job.endpoint.tool.rule.select, size
            )
        except Refusal as refusal:
            return self._presenter.failure(job, f"The call itself succeeded, but {refusal}")
        except Exception as error:  # a response can hold anything, and must not cost its neighbours
            _log.debug("Reading the response to %s raised %s.", job.call.name, type(error).__name__)
            cause = (
                "it is nested too deeply"
                if isinstance(error, RecursionError)
                else type(error).__name__
            )
            return self._presenter.failure(
                job, f"The call was made, but its answer could not be read ({cause})."
            )

    async def _read(self, job: Job, snapshot: Snapshot) -> tuple[Decoded, Page]:
        service = self._service(snapshot, job.call.name)
        assert service is not None and job.endpoint is not None
        pager = service.pager(service.tools[job.call.name])
        return await off_loop(job.size, partial(read_job, job, job.endpoint, pager))

    async def _fetch_page(self, snapshot: Snapshot, job: Job) -> tuple[Decoded, Page]:
        await self._executor.run([job])
        return (Decoded(None), Page()) if job.is_error else await self._read(job, snapshot)

    @cached_property
    def _built_ins(self) -> dict[str, Service]:
        services = {}
        for name, (description, schema) in builtins.DEFINITIONS.items():
            document = local_document(name, description, schema)
            earlier = {key_of(document.operations[0]): name}
            service = services[name] = Service(
                document, Connection("apibelt"), self._http, Selection(), earlier=earlier
            )
            service.handler = (
                self._read_result if name == "read_result" else partial(self._consult, name)
            )
            service.tools[name].rule = Rule(risk="destructive" if name == "call_tool" else "read")
        return services

    async def _consult(self, name: str, arguments: JsonObject, _: Caller) -> Any:
        answer = builtins.search_tools if name == "search_tools" else builtins.describe_tool
        return await in_thread(answer, self._registry.snapshot, arguments)

    async def _read_result(self, arguments: JsonObject, caller: Caller) -> Result:
        snapshot = self._registry.snapshot
        record = await self._presenter.recall(
            arguments["handle"], caller, partial(self._endpoint, snapshot)
        )
        if "url" not in record:
            return await off_loop(
                record["size"], lambda: self._presenter.excerpt(record, arguments)
            )
        job = self._job(ToolCall(record["tool"], record["arguments"]), caller, snapshot)
        job.next_url = record["url"]
        if job.next_url and job.endpoint and origin_of(job.next_url) != job.endpoint.origin:
            raise Refusal("The service has moved since. Make the original call again.")
        await self._executor.run([job])
        return await self._result(job, snapshot, arguments.get("select"))
