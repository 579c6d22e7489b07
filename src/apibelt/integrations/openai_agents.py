"""An agent of the OpenAI Agents SDK that has a toolbox."""

from dataclasses import dataclass, field
from typing import Any

from apibelt.converters.formats.base import data_url_of, images_of
from apibelt.core.errors import needing_extra
from apibelt.core.json import JsonObject
from apibelt.core.types import Mode, Result, ToolCall
from apibelt.integrations._shared import Bridge, OptionsFor, Turn
from apibelt.toolbox import Toolbox

with needing_extra("openai-agents"):
    from agents import Agent, FunctionTool, RunContextWrapper, Tool, ToolOutputImage, ToolOutputText
    from agents.tool_context import ToolContext


# The SDK has no toolsets, and a run fails if `tools` changes while another run shares the agent.
@dataclass
class ToolboxAgent(Agent[Any]):
    """An `Agent` with the tools of `toolbox` beside its own. `options` is given a run's context."""

    toolbox: Toolbox = field(kw_only=True)
    mode: Mode = field(default="auto", kw_only=True)
    options: OptionsFor | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        self._bridge = Bridge(self.toolbox, self.mode, self.options)

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        bridge = self._bridge
        turn = Turn(bridge)
        tools = [_tool(each, bridge, turn) for each in bridge.functions()]
        return [*await super().get_all_tools(run_context), *tools]


def _tool(function: JsonObject, bridge: Bridge, turn: Turn) -> FunctionTool:
    name = function["name"]

    async def needs_approval(run: RunContextWrapper[Any], arguments: JsonObject, id: str) -> bool:
        call = ToolCall(name, arguments, id)
        return await turn.question(call, bridge.options(run.context)) is not None

    async def invoke(run: ToolContext[Any], arguments: str) -> Any:
        call = ToolCall(name, arguments, run.tool_call_id)
        is_approved = run.is_tool_approved(name, call.id) is True
        return _output(await turn.run(call, bridge.options(run.context), is_approved))

    # Given a function here, the SDK interrupts for any malformed JSON, so reads get none.
    may_ask = bridge.may_write(ToolCall(name, {})) and not bridge.has_approver({})
    return FunctionTool(
        name,
        function["description"],
        function["parameters"],
        invoke,
        strict_json_schema=False,
        needs_approval=needs_approval if may_ask else False,
    )


def _output(result: Result) -> str | list[ToolOutputText | ToolOutputImage]:
    images = [ToolOutputImage(image_url=data_url_of(each)) for each in images_of(result)]
    return [ToolOutputText(text=result.content), *images] if images else result.content
