"""Reads an outcome as data, together with the further pages that the call asks for."""

import math
import re
import time
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import urlsplit

from msgspec import structs

from apibelt.converters.pagination.join import Joined
from apibelt.converters.pagination.next_page import Page, Pager
from apibelt.converters.pagination.signals import NEXT_KEYS, Facts, find_items
from apibelt.converters.responses.decode import Decoded, decode
from apibelt.converters.responses.notes import hint, masked, read_response
from apibelt.converters.tools.tool import Tool
from apibelt.core.concurrency import off_loop
from apibelt.core.json import JsonObject, as_list, get_at
from apibelt.core.types import ToolCall
from apibelt.discovery.service import Service
from apibelt.executor.calls import UNKNOWN_OUTCOME, Call, Content, Door, Outcome, PreparedCall
from apibelt.executor.preparing import target_of
from apibelt.net.body import MAX_RESPONSE_BYTES
from apibelt.net.models import Request, Response, status_text
from apibelt.net.urls import origin_of, resolve_link

# Filtered scans can give empty pages for a while. Guessed pages get one second chance.
_FRUITLESS_PAGES = {True: 10, False: 2}
_PAGING_ARGUMENT = re.compile("cursor|page|limit|offset", re.IGNORECASE)


async def read_pages(prepared: PreparedCall, outcome: Outcome, run: Door) -> Content:
    size = len(outcome.response.body) if outcome.response else 0
    content = await off_loop(size, lambda: _read(prepared, outcome, size))
    page = content.page
    if prepared.call.pages > 1 and prepared.is_read and page and (page.has_more or page.untried):
        return await _add_pages(prepared, content, page, run)
    return content


def may_be_partial(content: Content, tool: Tool, count: int) -> bool:
    """Whether an item that a list lacks may exist all the same."""
    response = content.outcome and content.outcome.response
    headers = response.headers if response else {}
    facts = Facts(content.data, find_items(content.data) or (), headers)
    signs = [facts.has_more, headers.get("link"), *map(facts.values.get, NEXT_KEYS)]
    signs += map(_PAGING_ARGUMENT.search, tool.signature.parameters)
    return any(signs) or (facts.total(count) or 0) > count


def _read(prepared: PreparedCall, outcome: Outcome, size: int) -> Content:
    response, request, page = outcome.response, prepared.request, None
    if response and request:
        decoded = read_response(response, request.method, outcome.secrets, prepared.tool.operation)
        if decoded.is_error:
            decoded.notes |= _hint(prepared, outcome, response)
        else:
            decoded.notes |= _contract_problems(prepared, outcome, request, response)
            page = _page(prepared, outcome, request, response, decoded)
    elif isinstance(value := masked(outcome.value, outcome.secrets), bytes):
        decoded = decode(value, "application/octet-stream", is_error=False, is_complete=True)
    else:
        decoded = Decoded(value, "Done." if value is None else None)
    notes = decoded.notes if decoded.is_error else decoded.notes | _age(prepared.tool, outcome)
    return Content(
        decoded.data, notes, decoded.readable, decoded.images, decoded.is_error, page, outcome, size
    )


def _hint(prepared: PreparedCall, outcome: Outcome, response: Response) -> JsonObject:
    if outcome.is_unknown or (response.status >= 500 and not prepared.is_read):
        return {"hint": UNKNOWN_OUTCOME}
    base_url, is_given = prepared.service.connection.base_url, prepared.login.credentials.is_given
    advice = hint(response.status, prepared.tool.operation, base_url, is_given)
    return {"hint": advice} if advice else {}


def _age(tool: Tool, outcome: Outcome) -> JsonObject:
    notes = {} if outcome.age is None else {"cached": f"age {math.floor(outcome.age)} seconds"}
    if tool.rule.timestamp:
        fetched = datetime.fromtimestamp(time.time() - (outcome.age or 0), UTC)
        notes["fetched_at"] = fetched.isoformat(timespec="seconds")
    return notes


def _contract_problems(
    prepared: PreparedCall, outcome: Outcome, request: Request, response: Response
) -> JsonObject:
    if not prepared.tool.rule.check_response:
        return {}
    from apibelt.openapi.conformance import response_problems

    operation = prepared.tool.operation
    base_url = prepared.service.connection.base_for(operation)
    problems = response_problems(operation, request, response, base_url)
    return {"contract_problems": outcome.secrets.mask_data(problems)} if problems else {}


def _page(
    prepared: PreparedCall, outcome: Outcome, request: Request, response: Response, decoded: Decoded
) -> Page:
    pager, arguments = prepared.once(_pager), prepared.arguments.given
    page = pager.read(arguments, response.url, response.headers, decoded.data)
    page.url = page.url and _own_url(page.url, prepared, request, response)
    page.arguments = masked(page.arguments, outcome.secrets)
    return page


def _pager(tool: Tool, service: Service) -> Pager:
    return Pager(tool.signature, tool.rule.aliases, is_read=tool.risk == "read")


def _own_url(link: str, prepared: PreparedCall, request: Request, response: Response) -> str | None:
    """A next-page link that is safe to fetch with the call's credentials."""
    url = resolve_link(response.url, link, prepared.login.placement.query)
    if url and origin_of(url) != prepared.once(target_of).origin:
        # Behind a proxy, servers link to themselves under a name that is not the one we use.
        parts = urlsplit(url)
        is_same_path = parts.path == urlsplit(request.url).path
        url = resolve_link(request.url, f"?{parts.query}") if is_same_path else ""
    return url if url and request.method == "GET" else None


async def _add_pages(prepared: PreparedCall, first: Content, page: Page, run: Door) -> Content:
    joined, notes, size, fruitless = Joined(first.data), dict(first.notes), first.size, 0
    asked: set[str] = set()
    is_from_the_start, given = page.is_first, prepared.arguments.given
    for _ in range(prepared.call.pages - 1):
        arguments = page.arguments or page.untried
        target = repr((arguments, page.url))
        if not (arguments or page.url) or target in asked or size > MAX_RESPONSE_BYTES:
            break
        asked.add(target)
        given, caller = arguments or given, prepared.call.caller
        call = ToolCall(prepared.tool.name, given)
        answer = await run(Call(call, caller, "", parent=prepared.record.id, next_url=page.url))
        result, following = answer.result, answer.content
        if result.is_error or following is None or following.page is None:
            cause = status_text(result.status) if result.status else result.content
            notes["incomplete"] = f"A later page failed: {cause}"
            break
        joined.add(following.data, is_new=page.is_certain)
        notes, size = following.notes | notes, size + following.size
        page = replace(following.page, total=following.page.total or page.total)
        fruitless = 0 if joined.has_grown else fruitless + 1
        if fruitless >= _FRUITLESS_PAGES[page.is_certain]:
            page = page if page.is_certain else Page(total=page.total)
            break
    count = len(as_list(get_at(joined.data, find_items(joined.data) or ())))
    if is_from_the_start and not page.has_more and 0 < count < (page.total or 0):
        notes.setdefault("incomplete", "The pages ended before the total was reached.")
    page = replace(page, count=count)
    return structs.replace(first, data=joined.data, notes=notes, page=page, size=size)
