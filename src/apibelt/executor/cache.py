"""Serves reads from the store, where HTTP allows it or a rule asks for it."""

import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

import msgspec

from apibelt.core.messages import CONDITIONS, Request, Response, conditions_for, parse_date
from apibelt.core.secrets import digest
from apibelt.executor.job import Endpoint, Job
from apibelt.executor.store import Store

# How long a stale response is kept for revalidation.
_VALIDATOR_SECONDS = 3600
_DIRECTIVE = re.compile(r"([a-z-]+)(?:\s*=\s*\"?(\d{1,10}))?")


class _Entry(msgspec.Struct, array_like=True):
    response: Response
    born: float
    lifetime: float


async def read_through(
    store: Store,
    job: Job,
    endpoint: Endpoint,
    request: Request,
    send: Callable[[Request], Awaitable[Response]],
) -> Response:
    """`request` carries no credentials; the caller's identity stands in for them in the key."""
    by_rule, credentials, scope = endpoint.tool.rule.cache, job.credentials, endpoint.access.scope
    is_cacheable = by_rule or (by_rule is None and request.method in ("GET", "QUERY"))
    if (
        not is_cacheable
        or credentials is None
        or credentials.is_opaque
        or _wants_fresh(credentials.headers)
    ):
        return await send(request)
    # Every request header is in the key, which satisfies any `Vary`.
    key = digest(credentials.identity, request.method, request.url, request.headers, request.body)
    generation, stored = await store.look_up(scope, key)
    entry = msgspec.msgpack.decode(stored, type=_Entry) if stored else None
    if entry and (age := time.time() - entry.born) < (by_rule or entry.lifetime):
        job.cache, job.age = "hit", max(age, 0)
        return entry.response
    conditions = _conditions(entry.response, request) if entry else {}
    asked_at = time.time()
    response = await send(
        replace(request, headers=request.headers | conditions) if conditions else request
    )
    job.cache = "miss"
    if entry and conditions and response.status == 304:
        job.cache = "revalidated"
        kept = {name: value for name, value in entry.response.headers.items() if name != "age"}
        fresh = {
            name: value
            for name, value in response.headers.items()
            if not name.startswith("content-")
        }
        response = replace(entry.response, headers=kept | fresh)
    if generation is not None and (entry := _storable(response, request, by_rule, asked_at)):
        encoded = msgspec.msgpack.encode(entry)
        if not job.secrets.occur_in(encoded):
            can_revalidate = not response.headers.keys().isdisjoint(CONDITIONS)
            ttl = (by_rule or entry.lifetime) + _VALIDATOR_SECONDS * can_revalidate
            await store.keep(scope, key, generation, encoded, ttl)
    return response


def _wants_fresh(headers: dict[str, str]) -> bool:
    asked = (value for name, value in headers.items() if name.lower() == "cache-control")
    return any("no-" in value or "max-age=0" in value for value in asked)


def _conditions(stored: Response, request: Request) -> dict[str, str]:
    if any(name.lower().startswith("if-") for name in request.headers):
        return {}  # the caller asks its own question
    return conditions_for(stored.headers)


def _storable(
    response: Response, request: Request, by_rule: float | None, now: float
) -> _Entry | None:
    headers = response.headers
    if not by_rule and headers.keys().isdisjoint(("cache-control", "expires", *CONDITIONS)):
        return None
    directives = dict(_DIRECTIVE.findall(headers.get("cache-control", "").lower()))
    if response.status not in (200, 203) or not response.is_whole or "no-store" in directives:
        return None
    if "*" in headers.get("vary", "") or (response.url != request.url and not by_rule):
        return None
    lifetime = 0.0
    if "max-age" in directives:
        lifetime = float(directives["max-age"] or 0)
    elif expires := parse_date(headers.get("expires", "")):
        lifetime = max(expires - (parse_date(headers.get("date", "")) or now), 0)
    lifetime *= "no-cache" not in directives
    if not (by_rule or lifetime) and headers.keys().isdisjoint(CONDITIONS):
        return None
    age = headers.get("age", "")[:10]
    kept = {name: value for name, value in headers.items() if name != "set-cookie"}
    born = now - (int(age) if age.isdecimal() and not by_rule else 0)
    return _Entry(replace(response, headers=kept), born, lifetime)
