"""Applies a JMESPath expression to data."""

import math
from typing import Any

from apibelt.core.errors import Refusal
from apibelt.core.text import clip

MAX_SELECT_CHARS = 2000

_MAX_GROWTH = 200


def select(data: Any, expression: str) -> Any:
    if isinstance(data, str):
        raise Refusal("select cannot apply: the response is text, not JSON.")
    try:
        return compile_select(expression).search(data)
    except (ValueError, TypeError, RecursionError) as error:
        raise Refusal(f"select failed: {clip(str(error), 300)}") from None


def compile_select(expression: str) -> Any:
    import jmespath

    try:
        compiled = jmespath.compile(expression[: MAX_SELECT_CHARS + 1])
        is_too_much = len(expression) > MAX_SELECT_CHARS or _growth(compiled.parsed) > _MAX_GROWTH
    except (ValueError, RecursionError) as error:
        raise Refusal(f"select is not valid JMESPath: {clip(str(error), 300)}") from None
    if is_too_much:
        raise Refusal("select is too long, or copies the data too many times.")
    return compiled


def _growth(node: Any) -> int:
    """How many copies of its input an expression can make. Each `[@,@]` in a chain doubles it."""
    inner = [_growth(child) for child in node["children"] if isinstance(child, dict)]
    if node["type"] == "function_expression" and node["value"] == "to_string":
        return 2 * math.prod(inner)  # each escape gets escaped
    if node["type"] == "function_expression" and node["value"] == "join":
        inner += [_MAX_GROWTH for first in node["children"][:1] if first["type"] != "literal"]
    is_side_by_side = node["type"] in (
        "multi_select_list",
        "multi_select_dict",
        "function_expression",
    )
    return max(sum(inner), 1) if is_side_by_side else math.prod(inner)
