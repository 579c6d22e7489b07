"""Asks about one call and runs it, for the adapters of agent frameworks."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from cachetools import LRUCache

from apibelt.core.concurrency import fork_safe_lock
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject
from apibelt.core.secrets import digest
from apibelt.core.types import Mode, Result, ToolCall
from apibelt.executor.arguments.parse import parse_arguments
from apibelt.executor.policy import PendingCall
from apibelt.options import CallOptions
from apibelt.toolbox import Toolbox

OptionsFor = Callable[[Any], CallOptions]
"""From the object that an application hands to one run, to that run's credentials and context."""

_REMEMBERED_QUESTIONS = 10_000
# Other middleware may answer a call itself, so the calls after it wait only this long for it.
_START_TIMEOUT_SECONDS = 1.0

_CHANGED = (
    "Nothing was sent: the operation changed after the user was asked. Call it again to ask anew."
)
_OUT_OF_TURN = (
    "Nothing was sent: an earlier call in this turn had to wait for approval, and this one must "
    "not overtake it. Call it again if it is still needed."
)


class Bridge:
    """A toolbox as a framework needs it: one call at a time, with approval decided elsewhere."""

    def __init__(self, toolbox: Toolbox, mode: Mode, options: OptionsFor | None) -> None:
        self._toolbox = toolbox
        self._mode = mode
        self._options = options
        self._asked: LRUCache[str, str] = LRUCache(_REMEMBERED_QUESTIONS)
        self._lock = fork_safe_lock()

    def functions(self) -> list[JsonObject]:
        """The `name`, `description` and `parameters` of each tool to offer now."""
        # This format has the lowest limit on tools, so its list suits every model.
        return [tool["function"] for tool in self._toolbox.tools("openai", mode=self._mode)]

    def options(self, run_context: Any) -> CallOptions:
        return self._options(run_context) if self._options else {}

    def may_write(self, call: ToolCall) -> bool:
        name = _arguments(call).get("name") if call.name == "call_tool" else call.name
        if not isinstance(name, str):
            return True
        return (tool := self._toolbox.tool(name)) is not None and tool.risk != "read"

    def has_approver(self, options: CallOptions) -> bool:
        """Whether an `approve` function decides, so that the framework must not ask as well."""
        return bool(options.get("approve") or self._toolbox.has_approver)

    async def question(
        self, call: ToolCall, options: CallOptions, *, audit: bool = False
    ) -> PendingCall | None:
        """What the framework must ask its user before this call, if anything."""
        if self.has_approver(options):
            return None
        if pending := await self._toolbox.apreview(call, audit=audit, **options):
            with self._lock():
                self._asked[_key(call)] = pending.fingerprint
        return pending

    async def run(self, call: ToolCall, options: CallOptions, approval: bool | str) -> Result:
        """`approval` is the user's yes or no, or the fingerprint of what the user said yes to."""
        if approval is True:
            with self._lock():
                approval = self._asked.get(_key(call), True)
        is_outdated = False

        # The toolbox has the last word, since a reload can change a tool at any moment.
        async def approve(pending: PendingCall) -> bool:
            nonlocal is_outdated
            is_outdated = isinstance(approval, str) and approval != pending.fingerprint
            return bool(approval) and not is_outdated

        if not self.has_approver(options):
            options = {**options, "approve": approve}
        (result,) = await self._toolbox.arun_calls([call], **options)
        return replace(result, content=_CHANGED) if is_outdated else result


@dataclass
class QueuedCall:
    """A call of a turn, for later calls to wait on."""

    call: ToolCall
    started: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    async def wait(self) -> None:
        try:
            await asyncio.wait_for(self.started.wait(), _START_TIMEOUT_SECONDS)
        except TimeoutError:
            return
        await self.ended.wait()


class Turn:
    """Keeps the writes of one model reply in order, though the framework starts all at once.

    The order is that of `calls`, for a framework that tells it, and else that of arrival.
    """

    def __init__(self, bridge: Bridge, calls: Iterable[ToolCall] = ()) -> None:
        self._bridge = bridge
        self._queue = {call.id: QueuedCall(call) for call in calls}
        self._asking = asyncio.Lock()
        self._is_paused = False
        self._held_back: set[str] = set()

    async def question(self, call: ToolCall, options: CallOptions) -> PendingCall | None:
        """For a framework that runs the rest of a turn while one call awaits approval."""
        async with self._asking:
            # The framework answers a declined call itself, so this may be its only record.
            if pending := await self._bridge.question(call, options, audit=True):
                self._is_paused = True
            elif self._is_paused and self._bridge.may_write(call):
                self._held_back.add(call.id)
            return pending

    async def run(self, call: ToolCall, options: CallOptions, approval: bool | str) -> Result:
        if call.id in self._held_back:
            call = replace(call, refusal=_OUT_OF_TURN)
        queued = self._queue.setdefault(call.id, QueuedCall(call))
        queued.started.set()
        try:
            for earlier in list(takewhile(lambda each: each is not queued, self._queue.values())):
                if not earlier.ended.is_set() and self._must_follow(earlier.call, call):
                    await earlier.wait()
            return await self._bridge.run(call, options, approval)
        finally:
            queued.ended.set()

    def _must_follow(self, earlier: ToolCall, later: ToolCall) -> bool:
        return self._bridge.may_write(earlier) or self._bridge.may_write(later)


def _arguments(call: ToolCall) -> JsonObject:
    with suppress(Refusal):
        return parse_arguments(call.arguments)[0]
    return {}


def _key(call: ToolCall) -> str:
    return digest(call.id, call.name, _arguments(call))
