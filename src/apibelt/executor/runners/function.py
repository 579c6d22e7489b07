"""Runs a registered Python function."""

import asyncio
import time

from apibelt.core.errors import Refusal
from apibelt.executor.calls import Outcome, PreparedCall
from apibelt.executor.runners.rates import wait_for_tool_rate
from apibelt.executor.stores import Store
from apibelt.net.models import Failure


class FunctionRunner:
    """Calls a tool's function within its rate limit and its time-out."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def __call__(self, prepared: PreparedCall) -> Outcome:
        function, record = prepared.service.function, prepared.record
        assert function is not None
        await wait_for_tool_rate(self._store, prepared)
        record.is_outcome_unknown = not prepared.is_read
        try:
            async with asyncio.timeout(prepared.deadline - time.monotonic()) as clock:
                value = await function(prepared.arguments.sent)
        except (Exception, SystemExit) as error:
            if clock.expired():
                raise Failure("it timed out") from None
            record.is_outcome_unknown = False
            said = f"{prepared.tool.name} raised {type(error).__name__}: {error}"
            raise (error if isinstance(error, Refusal) else Refusal(said)) from None
        record.is_outcome_unknown = False
        return Outcome(prepared.secrets, value=value)
