"""Which calls may run, given why the model stopped."""

from apibelt.converters.formats.fields import spoken_text
from apibelt.converters.formats.replies import Output
from apibelt.core.calls import ToolCall

CUT_OFF = (
    "Not run: your reply was cut off, so this call may be incomplete. "
    "Make the call again, with shorter arguments or fewer calls at once."
)

_UNFINISHED = frozenset(
    {"length", "max_tokens", "max_output_tokens", "max_messages", "model_context_window_exceeded"}
    | {"stop_sequence", "reasoning_deadline_exceeded", "budget_exceeded", "too_many_tool_calls"}
    | {"incomplete", "in_progress", "continuation", "requires_continuation"}
)
_WITHDRAWN = frozenset(
    {"schema_enforcement_failed", "failed", "cancelled", "unexpected_tool_call"}
    | {"malformed_function_call", "malformed_response"}
    | {"malformed_model_output", "malformed_tool_use"}
    | {"refusal", "content_filter", "content_filtered", "guardrail_intervened", "model_armor"}
    | {"safety", "recitation", "blocklist", "prohibited_content", "spii"}
)


def refuse_unfinished(calls: list[ToolCall], turn: Output) -> None:
    """In a reply that was cut off, only a call that something follows is known to be whole.

    Well-formed arguments prove nothing, since servers close the open brackets themselves.
    """
    if turn.stop.lower() in _UNFINISHED and not spoken_text(turn.items[-1]):
        calls[-1].refusal = CUT_OFF


def refuse_withdrawn(calls: list[ToolCall], turn: Output) -> None:
    """No call runs from a reply that the provider itself found faulty or blocked."""
    if (stop := turn.stop.lower()) in _WITHDRAWN:
        for call in calls:
            call.refusal = (
                f"Not run: the provider stopped your reply ({stop}). "
                "If the call is still needed, check its arguments and make it again."
            )
