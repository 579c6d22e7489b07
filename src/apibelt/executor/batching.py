"""Plans a turn's calls: what runs together, what shares a request, and what is merged."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from apibelt.converters.pagination.signals import NEXT_KEYS, Facts, find_items
from apibelt.core import json
from apibelt.core.json import JsonObject, as_list, as_object, get_at, scalar_text, set_at
from apibelt.core.rules import Merge
from apibelt.executor.calls import Endpoint, Job
from apibelt.net.models import Response

DEFAULT_MERGE_SIZE = 50

_ABOUT_STORING = ("cache-control", "vary")
_PAGING_ARGUMENT = re.compile("cursor|page|limit|offset", re.IGNORECASE)


def lanes(jobs: list[Job]) -> list[list[list[Job]]]:
    """For each service, steps to take in order. A step is a run of reads, or one write."""
    by_service: dict[str, list[Job]] = {}
    for job in jobs:
        by_service.setdefault(job.endpoint.connection.scope if job.endpoint else "", []).append(job)
    return [
        [list(step) for _, step in groupby(lane, key=lambda job: _is_read(job) or job)]
        for lane in by_service.values()
    ]


def equal_reads(jobs: list[Job]) -> dict[Job, list[Job]]:
    """The jobs to send, each with those that would send the same request."""
    groups: dict[object, list[Job]] = {}
    for job in jobs:
        request = job.request
        key = request and (job.endpoint, request.url, request.body, *request.headers.items())
        groups.setdefault(key or job, []).append(job)
    return {first: others for first, *others in groups.values()}


def mergeable(jobs: list[Job]) -> Iterator[list[Job]]:
    """Groups that one bulk request can answer. Every other job comes alone."""
    groups: dict[object, list[Job]] = {}
    for job in jobs:
        endpoint, key = job.endpoint, None
        if endpoint and endpoint.bulk and (merge := endpoint.tool.rule.merge):
            rest = {name: value for name, value in job.arguments.items() if name != merge.argument}
            if isinstance(job.arguments.get(merge.argument), str | int) and not job.next_url:
                key = endpoint, json.dumps(sorted(rest.items()))
        groups.setdefault(key or job, []).append(job)
    for group in groups.values():
        size = _max_size(group[0].endpoint) if len(group) > 1 else 1
        yield from (group[start : start + size] for start in range(0, len(group), size))


def bulk_arguments(jobs: list[Job], merge: Merge, bulk: Endpoint) -> JsonObject:
    """An argument that the bulk tool lacks is passed on too, so that the merge fails validation."""
    signature = bulk.tool.signature
    values = [job.arguments[merge.argument] for job in jobs]
    arguments = {
        name: value
        for name, value in jobs[0].arguments.items()
        if name != merge.argument and ((name,), value) not in signature.fixed.items()
    }
    is_text = _list_schema(merge, bulk).get("type") == "string"
    path = signature.path_to(merge.list_argument) or (merge.list_argument,)
    set_at(arguments, path, ",".join(map(scalar_text, values)) if is_text else values)
    return arguments


def hand_out(jobs: list[Job], merge: Merge, bulk: Endpoint, response: Response) -> list[Job]:
    """Gives each job its own item, or its own error. Returns the jobs it cannot speak for."""
    try:
        data = json.decode(response.body)
        by_key = _items_by_key(data, merge)
    except (*json.NOT_JSON, ValueError):
        return jobs
    wanted = {scalar_text(job.arguments[merge.argument]).casefold() for job in jobs}
    if by_key is None or (by_key and wanted.isdisjoint(map(str.casefold, by_key))):
        return jobs
    may_be_paged = _may_be_paged(bulk, response, data, len(by_key))
    headers = {name: text for name, text in response.headers.items() if name in _ABOUT_STORING}
    headers["content-type"] = "application/json"
    for job in jobs:
        key = scalar_text(job.arguments[merge.argument])
        alike = [item for other, item in by_key.items() if other.casefold() == key.casefold()]
        if (item := by_key.get(key, alike[0] if len(alike) == 1 else None)) is not None:
            job.response = replace(response, headers=headers, body=json.encode(item))
        elif not may_be_paged:
            job.error = f"Nothing was found for {merge.argument} {key}."
    return [job for job in jobs if job.response is None and job.error is None]


def _may_be_paged(bulk: Endpoint, response: Response, data: Any, count: int) -> bool:
    """If so, an item that is missing may exist all the same."""
    facts = Facts(data, find_items(data) or (), response.headers)
    signs = [facts.has_more, response.headers.get("link"), *map(facts.values.get, NEXT_KEYS)]
    signs += map(_PAGING_ARGUMENT.search, bulk.tool.signature.parameters)
    return any(signs) or (facts.total(count) or 0) > count


def _items_by_key(data: Any, merge: Merge) -> JsonObject | None:
    import jmespath

    if merge.items:
        data = jmespath.search(merge.items, data)
    elif (path := find_items(data)) is not None and not _is_table(data):
        data = get_at(data, path)
    if isinstance(data, dict):
        return data if _is_table(data) else None
    keys = [
        jmespath.search(merge.key, item) if merge.key else as_object(item).get(merge.argument)
        for item in as_list(data)
    ]
    by_key = {
        scalar_text(key): item
        for key, item in zip(keys, as_list(data), strict=True)
        if key is not None
    }
    return by_key if by_key or data == [] else None


def _is_table(data: Any) -> bool:
    """An object that holds one record under each key."""
    return isinstance(data, dict) and all(isinstance(item, dict | None) for item in data.values())


def _max_size(endpoint: Endpoint | None) -> int:
    if not (endpoint and endpoint.bulk and (merge := endpoint.tool.rule.merge)):
        return 1
    declared: int | None = _list_schema(merge, endpoint.bulk).get("maxItems")
    return min(filter(None, (merge.max_size, declared)), default=DEFAULT_MERGE_SIZE)


def _list_schema(merge: Merge, bulk: Endpoint) -> JsonObject:
    signature = bulk.tool.signature
    schema: JsonObject = {"properties": signature.offered}
    for step in signature.path_to(merge.list_argument) or ():
        schema = signature.schemas.read(get_at(schema, ("properties", step)))
    return schema


def _is_read(job: Job) -> bool:
    return job.endpoint is None or job.endpoint.is_read
