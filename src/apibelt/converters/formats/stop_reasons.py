"""Decides which of a reply's calls may run, given why the model stopped."""

import re

CUT_OFF = (
    "Not run: your reply was cut off, so this call may be incomplete. "
    "Make the call again, with shorter arguments or fewer calls at once."
)

_GOOD = (
    *("stop", "tool_calls", "function_call", "completed", "steered"),  # OpenAI
    *("end_turn", "tool_use", "stop_sequence", "pause_turn", "compaction"),  # Anthropic, Bedrock
    "requires_action",  # Gemini
    *("tool_call", "complete", "eos", "eos_token"),  # pydantic-ai, Cohere, MLX, Together, TGI
    *("end", "normal", "end_of_text", "eos_found"),  # Other servers that imitate OpenAI
)
# Gateways also write "tool-calls" or "toolCalls", and LangChain joins a stream's as "stopstop".
_ONLY_GOOD = re.compile(f"(?:{'|'.join(_GOOD).replace('_', '[_-]?')})*", re.IGNORECASE)
# These stop a reply at any point, but cast no doubt on the calls that came before that point.
_LIMITS = frozenset(
    {"length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
    | {"max_messages", "reasoning_deadline_exceeded", "budget_exceeded", "too_many_tool_calls"}
    | {"stop_sequence", "incomplete", "in_progress", "continuation", "requires_continuation"}
)


def is_good(stop: str) -> bool:
    """Whether the model is known to have ended its reply itself. A bare message gives no reason."""
    return _ONLY_GOOD.fullmatch(stop) is not None


def refusal_after(stop: str, *, is_last: bool) -> str | None:
    """Why a call must not run. `is_last` says that nothing follows it in the reply.

    Well-formed arguments prove nothing, since servers and frameworks close open brackets.
    """
    if (stop := stop.lower()) in _LIMITS:
        return CUT_OFF if is_last else None
    if is_good(stop):
        return None
    return (
        f"Not run: the provider stopped your reply ({stop[:80]}). "
        "If the call is still needed, check its arguments and make it again."
    )
