"""Which calls may run, given why the model stopped."""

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


def refusal_after(stop: str, *, is_last: bool) -> str | None:
    """Why a call must not run. `is_last` says that nothing follows it in the reply.

    Well-formed arguments prove nothing, since servers and frameworks close open brackets. No call
    runs from a reply that the provider itself found faulty or blocked.
    """
    if (stop := stop.lower()) in _WITHDRAWN:
        return (
            f"Not run: the provider stopped your reply ({stop}). "
            "If the call is still needed, check its arguments and make it again."
        )
    return CUT_OFF if is_last and stop in _UNFINISHED else None
