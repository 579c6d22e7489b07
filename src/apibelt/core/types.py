"""A tool as a model sees it, a call on its way in, and its result on the way out."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

Risk = Literal["read", "write", "destructive"]
Allow = Literal["read", "write", "all"]
Mode = Literal["auto", "all", "search"]
MODES: tuple[Mode, ...] = get_args(Mode)


@dataclass(slots=True)
class ToolCall:
    """One call that a model asked for."""

    name: str
    arguments: object
    """A mapping, or JSON text that may be malformed."""
    id: str = ""
    refusal: str | None = None
    """Why the call must not run, such as a reply that was cut off."""


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str
    data: bytes = field(repr=False)


@dataclass(slots=True)
class Result:
    """The outcome of one call."""

    content: str
    """The text for the model, never longer than `max_result_chars`."""
    is_error: bool = False
    status: int | None = None
    """The HTTP status, when a response arrived."""
    data: Any = field(default=None, repr=False)
    """The parsed response, uncut."""
    images: tuple[Image, ...] = ()
