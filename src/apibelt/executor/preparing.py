"""From what a model wrote to the request that it stands for."""

from uuid import uuid4

from apibelt.core import json
from apibelt.core.json import set_at
from apibelt.executor.arguments.parse import parse_arguments
from apibelt.executor.calls import Endpoint, Job
from apibelt.net.urls import resolve_link


def prepare(job: Job, endpoint: Endpoint, *, with_aliases: bool = True) -> None:
    """Sets the job's arguments and its request. Raises `Refusal`."""
    signature = endpoint.tool.signature
    job.must_be_own |= endpoint.tool.rule.own_credentials
    job.given, text = parse_arguments(job.call.arguments)
    job.given, job.arguments = endpoint.validator.check(job.given, text, with_aliases)
    if signature.defaults or signature.fixed:
        job.arguments = json.copy(signature.defaults | job.arguments)
        for path, value in signature.fixed.items():
            set_at(job.arguments, path, json.copy(value))
    if endpoint.check:
        endpoint.check(job.arguments)
    if endpoint.handler:
        return
    job.request = request = endpoint.encoder.encode(job.arguments)
    request.public_only = endpoint.connection.public_only
    if signature.idempotency_header and not endpoint.is_read:
        request.headers.setdefault(signature.idempotency_header, str(uuid4()))
    if job.next_url:
        # A key among the fixed arguments is missing from the link, or masked in it.
        pairs = request.url.partition("?")[2].split("&")
        keys = "&".join(pair for pair in pairs if job.secrets.mask(pair) != pair)
        url = resolve_link(job.next_url, job.next_url, keys)
        request.url = f"{url}{'&' if '?' in url else '?'}{keys}" if keys else url
