"""Turns finished jobs into results, and keeps what did not fit for `read_result`."""

import hashlib
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from apibelt.converters.pagination.next_page import Page, Pager
from apibelt.converters.responses import render as rendering
from apibelt.converters.responses.decode import Decoded, decode
from apibelt.converters.responses.notes import hint, masked, read_response
from apibelt.core import json
from apibelt.core.concurrency import off_loop
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject
from apibelt.core.text import clip
from apibelt.core.types import Result
from apibelt.executor.calls import Caller, Endpoint, Job
from apibelt.executor.pipeline import UNKNOWN_OUTCOME, Executor
from apibelt.executor.stores import Store
from apibelt.net.models import Response
from apibelt.net.urls import origin_of, resolve_link

RESULT_SECONDS = 3600


def read_job(job: Job, endpoint: Endpoint, pager: Pager) -> tuple[Decoded, Page]:
    """A job's data and remarks, and where its next page is."""
    response, page = job.response, Page()
    if response is None:
        if isinstance(job.value, bytes):
            value = masked(job.value, job.secrets)
            return decode(value, "application/octet-stream", is_error=False, is_complete=True), page
        return Decoded(masked(job.value, job.secrets), "Done." if job.value is None else None), page
    tool = endpoint.tool
    reading = read_response(response, tool.operation.method, job.secrets)
    if response.is_error:
        is_unsure = job.is_in_doubt or (response.status >= 500 and not endpoint.is_read)
        has_credentials = job.credentials is not None and job.credentials.is_given
        advice = hint(
            response.status, tool.operation, endpoint.connection.base_url, has_credentials
        )
        if advice or is_unsure:
            reading.notes["hint"] = UNKNOWN_OUTCOME if is_unsure else advice
        return reading, page
    if job.age is not None:
        reading.notes["cached"] = f"age {math.floor(job.age)} seconds"
    if tool.rule.timestamp:
        fetched = datetime.fromtimestamp(time.time() - (job.age or 0), UTC)
        reading.notes["fetched_at"] = fetched.isoformat(timespec="seconds")
    if tool.rule.check_response and job.request:
        from apibelt.openapi.conformance import response_problems

        if problems := response_problems(tool.operation, job.request, response, endpoint.base_url):
            reading.notes["contract_problems"] = job.secrets.mask_data(problems)
    if job.cache != "merged":
        page = pager.read(job.given or {}, response.url, response.headers, reading.data)
        page.url = page.url and _own_url(page.url, response, job, endpoint)
        page.arguments = masked(page.arguments, job.secrets)
    return reading, page


def _own_url(link: str, response: Response, job: Job, endpoint: Endpoint) -> str | None:
    """A next-page link that is safe to fetch with the job's credentials."""
    url = resolve_link(response.url, link, job.grant.query if job.grant else "")
    if url and origin_of(url) != endpoint.origin:
        # Behind a proxy, servers link to themselves under a name that is not the one we use.
        parts = urlsplit(url)
        is_same_path = job.request and parts.path == urlsplit(job.request.url).path
        url = (
            resolve_link(job.request.url, f"?{parts.query}") if job.request and is_same_path else ""
        )
    return url if url and job.request and job.request.method == "GET" else None


class Presenter:
    def __init__(self, executor: Executor, store: Store) -> None:
        self._executor = executor
        self._store = store

    def failure(self, job: Job, message: str) -> Result:
        text = job.secrets.mask(message).encode(errors="replace").decode()
        status = job.response.status if job.response else None
        return Result(clip(text, self._executor.settings.max_result_chars), True, status)

    async def present(
        self, job: Job, reading: Decoded, page: Page, select: str | None, size: int
    ) -> Result:
        notes, data = reading.notes, reading.data
        if page.has_more:
            notes |= await self._next_page(job, page)
        if page.total is not None and (page.has_more or page.total != page.count):
            notes["total"] = page.total
        if select and not job.is_error and reading.readable is None:
            data = await off_loop(size, lambda: rendering.select(reading.data, select))
        shown = data if reading.readable is None else reading.readable
        if job.is_error and shown is None:
            content = clip(json.dumps(notes), self._executor.settings.max_result_chars)
        else:
            content = await self._bounded(job, shown, notes, size)
        status = job.response.status if job.response else None
        return Result(content, job.is_error, status, data, reading.images)

    async def recall(
        self, handle: str, caller: Caller, find: Callable[[str], Endpoint | None]
    ) -> JsonObject:
        """What a handle stands for. Only the credential that fetched it may read it."""
        stored = await self._store.get(handle) or b"{}"
        record: JsonObject = await off_loop(len(stored), lambda: json.decode(stored))
        endpoint = find(record.get("tool", ""))
        if endpoint is None or record["owner"] != await self._executor.authorizer.identity(
            endpoint, caller
        ):
            raise Refusal("That handle is unknown or has expired. Make the original call again.")
        return record | {"size": len(stored)}

    def excerpt(self, record: JsonObject, arguments: JsonObject) -> Result:
        """The part of a stored result that `read_result` asks for."""
        select, offset = arguments.get("select") or "", arguments.get("offset", 0)
        chosen = rendering.select(record["data"], select) if select else record["data"]
        total = len(chosen) if isinstance(chosen, list | dict | str) else None
        if total and offset >= total:
            raise Refusal(f"offset {offset} is past the end: there are {total:,}.")
        data = rendering.take(chosen, offset, arguments.get("limit"))
        limit, notes = self._executor.settings.max_result_chars, record["notes"]
        content = rendering.render(data, notes)
        if len(content) > limit:
            window = rendering.Window(select, offset, total)
            content = rendering.render_cut(data, notes, limit, arguments["handle"], window)
        return Result(content, data=data)

    async def _bounded(self, job: Job, data: Any, notes: JsonObject, size: int) -> str:
        limit = self._executor.settings.max_result_chars
        content = await off_loop(size, lambda: rendering.render(data, notes))
        if len(content) <= limit:
            return content
        lasting = {key: notes[key] for key in notes.keys() & {"next_page", "more_pages"}}
        handle = await self._keep(job, {"data": data, "notes": dict(sorted(lasting.items()))}, size)
        return await off_loop(size, lambda: rendering.render_cut(data, notes, limit, handle))

    async def _next_page(self, job: Job, page: Page) -> JsonObject:
        if not (page.arguments or page.url):
            return {"more_pages": "yes, but the call for the next one is not known"}
        call = {"tool": job.call.name, "arguments": page.arguments}
        if page.url or len(json.encode(call)) > max(
            self._executor.settings.max_result_chars // 8, 100
        ):
            handle = await self._keep(
                job, {"url": page.url, "arguments": page.arguments or job.given}, 0
            )
            call = {"tool": "read_result", "arguments": {"handle": handle}}
        return {"more_pages": "yes" if page.is_certain else "maybe", "next_page": call}

    async def _keep(self, job: Job, record: JsonObject, size: int) -> str:
        assert job.endpoint is not None
        identify = self._executor.authorizer.identity
        owner = (
            job.credentials.identity
            if job.credentials
            else await identify(job.endpoint, job.caller)
        )

        def pack() -> tuple[str, bytes]:
            packed = json.encode({"tool": job.call.name, "owner": owner, **record})
            # Named by content, so that asking the same again stores nothing new.
            return "r" + hashlib.sha256(packed).hexdigest()[:15], packed

        handle, packed = await off_loop(size, pack)
        await self._store.put(handle, packed, RESULT_SECONDS)
        return handle
