"""Serves reads from the store, where HTTP allows it or a rule asks for it."""

import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

import msgspec

from apibelt.core.secrets import digest
from apibelt.executor.calls import Job
from apibelt.executor.stores import Store
from apibelt.net.models import CONDITIONS, Request, Response, conditions_for, parse_date

# How long a stale response is kept for revalidation.
_VALIDATOR_SECONDS = 3600
# `Date` has whole seconds, and servers renew it only once a second.
_DATE_SLACK_SECONDS = 2
_DIRECTIVE = re.compile(r"([a-z-]+)(?:\s*=\s*\"?(\d{1,10}))?")


class _Entry(msgspec.Struct, array_like=True):
    response: Response
    born: float
    lifetime: float


@dataclass(slots=True)
class Slot:
    """The place in the store for one job's response, and what it held when the job began."""

    store: Store
    job: Job
    request: Request
    by_rule: float | None
    scope: str
    key: str
    generation: str | None
    entry: _Entry | None
    asked_at: float

    def serve(self) -> Response | None:
        """The stored response, if it is still fresh."""
        if self.entry and (age := self.asked_at - self.entry.born) < (
            self.by_rule or self.entry.lifetime
        ):
            self.job.cache, self.job.age = "hit", max(age, 0)
            return self.entry.response
        return None

    async def keep(self, response: Response, age: float = 0) -> None:
        entry = _storable(response, self.request, self.by_rule, self.asked_at - age)
        if entry and self.generation is not None:
            encoded = msgspec.msgpack.encode(entry)
            if not self.job.secrets.occur_in(encoded):
                can_revalidate = not response.headers.keys().isdisjoint(CONDITIONS)
                ttl = (self.by_rule or entry.lifetime) + _VALIDATOR_SECONDS * can_revalidate
                await self.store.keep(self.scope, self.key, self.generation, encoded, ttl)


async def slot_for(store: Store, job: Job) -> Slot | None:
    """None if nothing may be cached. In the key, an identity stands for the credentials."""
    endpoint, request, credentials = job.endpoint, job.request, job.credentials
    if not (endpoint and request and credentials):
        return None
    by_rule, scope = endpoint.tool.rule.cache, endpoint.connection.scope
    is_cacheable = by_rule or (by_rule is None and request.method in ("GET", "QUERY"))
    if not is_cacheable or credentials.is_opaque or _wants_fresh(credentials.headers):
        return None
    # Every request header is in the key, which satisfies any `Vary`.
    key = digest(credentials.identity, request.method, request.url, request.headers, request.body)
    generation, stored = await store.look_up(scope, key)
    entry = msgspec.msgpack.decode(stored, type=_Entry) if stored else None
    return Slot(store, job, request, by_rule, scope, key, generation, entry, time.time())


async def read_through(
    store: Store, job: Job, request: Request, send: Callable[[Request], Awaitable[Response]]
) -> Response:
    if (slot := await slot_for(store, job)) is None:
        return await send(request)
    if fresh := slot.serve():
        return fresh
    stale = slot.entry.response if slot.entry else None
    conditions = _conditions(stale, request) if stale else {}
    response = await send(
        replace(request, headers=request.headers | conditions) if conditions else request
    )
    job.cache = "miss"
    if stale and conditions and response.status == 304:
        job.cache = "revalidated"
        kept = {name: value for name, value in stale.headers.items() if name not in ("age", "date")}
        renewed = {
            name: value
            for name, value in response.headers.items()
            if not name.startswith("content-")
        }
        response = replace(stale, headers=kept | renewed)
    await slot.keep(response)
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
    if response.status not in (200, 203) or not response.is_complete or "no-store" in directives:
        return None
    if "*" in headers.get("vary", "") or (response.url != request.url and not by_rule):
        return None
    lifetime, dated = 0.0, parse_date(headers.get("date", "")) or now
    if "max-age" in directives:
        lifetime = float(directives["max-age"] or 0)
    elif expires := parse_date(headers.get("expires", "")):
        lifetime = max(expires - dated, 0)
    lifetime *= "no-cache" not in directives
    if not (by_rule or lifetime) and headers.keys().isdisjoint(CONDITIONS):
        return None
    age = headers.get("age", "")[:10]
    kept = {name: value for name, value in headers.items() if name != "set-cookie"}
    born = min(now - (int(age) if age.isdecimal() else 0), dated + _DATE_SLACK_SECONDS)
    return _Entry(replace(response, headers=kept), now if by_rule else born, lifetime)
