"""The stages that turn what a model wrote into the request that it stands for."""

from typing import TYPE_CHECKING
from uuid import uuid4

from apibelt.auth.resolve import Target
from apibelt.converters.tools.tool import Tool
from apibelt.core.concurrency import importing, off_loop
from apibelt.core.errors import Refusal
from apibelt.core.secrets import Secrets
from apibelt.discovery.service import Service
from apibelt.executor.arguments.parse import json_text, read_arguments
from apibelt.executor.calls import Arguments, ResolvedCall
from apibelt.executor.requests.build import Encoder
from apibelt.net.models import Request
from apibelt.net.urls import origin_of, resolve_link

if TYPE_CHECKING:
    from apibelt.executor.arguments.validate import Validator


# Checking a byte of arguments takes far longer than decoding a byte of a response.
_COST_OF_CHECKING = 100


async def validate(resolved: ResolvedCall) -> Arguments:
    """Raises `Refusal` for arguments that the tool does not take."""
    written, validator = resolved.call.asked.arguments, resolved.once(_validator)
    text = json_text(written)
    resolved.record.size = len(text)

    def check() -> Arguments:
        parsed = read_arguments(text, may_repeat=isinstance(written, str))
        checked = validator.check(parsed, with_aliases=resolved.call.stands_in_for is None)
        resolved.record.arguments = checked.given
        if resolved.service.check:
            resolved.service.check(checked.arguments)
        return Arguments(checked.given, checked.arguments, checked.notes, len(text))

    return await off_loop(len(text) * _COST_OF_CHECKING, check)


def build(resolved: ResolvedCall, arguments: Arguments, secrets: Secrets) -> Request | None:
    """The request without credentials, or None for a tool that runs in this process."""
    if resolved.service.is_local:
        return None
    request = resolved.once(_encoder).encode(arguments.sent)
    request.public_only = resolved.service.connection.public_only
    if (header := resolved.tool.signature.idempotency_header) and not resolved.is_read:
        request.headers.setdefault(header, str(uuid4()))
    if link := resolved.call.next_url:
        if origin_of(link) != resolved.once(target_of).origin:
            raise Refusal("The service has moved since. Make the original call again.")
        # A key among the fixed arguments is missing from the link, or masked in it.
        pairs = request.url.partition("?")[2].split("&")
        secrets |= resolved.service.connection.secrets
        keys = "&".join(pair for pair in pairs if secrets.mask(pair) != pair)
        url = resolve_link(link, link, keys)
        request.url = f"{url}{'&' if '?' in url else '?'}{keys}" if keys else url
    resolved.record.request = request
    return request


def target_of(tool: Tool, service: Service) -> Target:
    connection, schemes = service.connection, tool.operation.document.schemes
    origin = origin_of(connection.base_for(tool.operation))
    return Target(
        tool.name, connection, origin, schemes, tool.signature.security, tool.operation.scopes
    )


def _validator(tool: Tool, service: Service) -> "Validator":
    with importing:
        from apibelt.executor.arguments.validate import Validator

    return Validator(tool.signature)


def _encoder(tool: Tool, service: Service) -> Encoder:
    base_url = service.connection.base_for(tool.operation)
    return Encoder(tool.operation, tool.signature, base_url, service.stock_headers)
