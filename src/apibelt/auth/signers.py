"""Lets an httpx auth object, or a function of a request, sign what is sent."""

import importlib
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from apibelt.core import concurrency
from apibelt.net.httpx_transport import library_of, raw_headers, to_library
from apibelt.net.models import Request, Response, Upload


async def send_with_auth(
    auth: Any, request: Request, send: Callable[[Request], Awaitable[Response]]
) -> Response:
    """Lets an auth object, or a function of a request, sign and answer challenges."""
    library, content = library_of(auth), request.body
    if isinstance(content, Upload):
        # Basic and Digest logins never read the body, so it can stay on disk.
        is_stock = library and type(auth) in (library.BasicAuth, library.DigestAuth)
        content = None if is_stock else await concurrency.in_thread(content.read)
    if library is None:
        library = importlib.import_module("httpx2")
        signed = await concurrency.call_back(auth, to_library(request, library, content))
        return await send(_from_library(signed, request))
    outgoing, stock = to_library(request, library, content), library.Auth
    is_sync_only = type(auth).async_auth_flow is stock.async_auth_flow and (
        type(auth).sync_auth_flow is not stock.sync_auth_flow
    )
    flow = auth.sync_auth_flow(outgoing) if is_sync_only else auth.async_auth_flow(outgoing)
    answer, response = None, Response()
    while outgoing := await (
        concurrency.in_thread(_step, flow, answer) if is_sync_only else _astep(flow, answer)
    ):
        response = await send(_from_library(outgoing, request))
        headers = raw_headers(response.headers)
        answer = library.Response(response.status, headers=headers, content=response.body)
        answer.request = outgoing
    return response


def _step(flow: Any, answer: Any) -> Any:
    try:
        return flow.send(answer)
    except StopIteration:
        return None


async def _astep(flow: Any, answer: Any) -> Any:
    try:
        return await flow.asend(answer)
    except StopAsyncIteration:
        return None


def _from_library(outgoing: Any, original: Request) -> Request:
    headers = {
        name.decode(): value.decode()
        for name, value in outgoing.headers.raw
        if name.lower() not in (b"host", b"content-length")
    }
    url, body = str(outgoing.url), outgoing.read() or None
    if body is None and isinstance(original.body, Upload):
        body = original.body
    address, _, added = url.partition(original.url)
    # What the auth object has added to the query is secret.
    if not address and added[:1] in ("?", "&"):
        return replace(
            original, method=outgoing.method, headers=headers, body=body, secret_query=added[1:]
        )
    return replace(
        original, method=outgoing.method, url=url, headers=headers, body=body, secret_query=""
    )
