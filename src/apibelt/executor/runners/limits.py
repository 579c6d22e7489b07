"""Makes a call wait until a rate limit lets it start."""

import asyncio
import time

from apibelt.core.rules import Rate
from apibelt.executor.calls import PreparedCall
from apibelt.executor.stores import Store
from apibelt.net.models import Failure


async def wait_for_tool_rate(store: Store, prepared: PreparedCall) -> None:
    """A bulk read also counts once against the limit of the tool that it stands in for."""
    for tool in (prepared.call.stands_in_for, prepared.tool):
        if tool and tool.rule.rate_limit:
            key = f"{prepared.service.connection.scope} {tool.name}"
            await _wait(store, key, Rate.parse(tool.rule.rate_limit), prepared.deadline)


async def wait_for_service_rate(store: Store, prepared: PreparedCall) -> None:
    connection = prepared.service.connection
    if connection.rate:
        key = f"{connection.scope} {connection.name} *"
        await _wait(store, key, connection.rate, prepared.deadline)


async def _wait(store: Store, key: str, rate: Rate, deadline: float) -> None:
    timeout = deadline - time.monotonic()
    wait = await store.reserve(key, rate, timeout)
    if wait > timeout:
        message = f"the rate limit is reached; try again in {wait:.0f} s"
        raise Failure(message, arrived=False, transient=False)
    await asyncio.sleep(wait)
