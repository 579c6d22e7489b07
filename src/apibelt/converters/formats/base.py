"""What every format does, and the pieces they share."""

import base64
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from apibelt.converters.formats.fields import get, get_text
from apibelt.converters.formats.rewrite import Unsupported
from apibelt.converters.formats.strict import Budget, StrictMode
from apibelt.core.json import JsonObject
from apibelt.core.types import Definition, Image, Result, ToolCall

MAX_DEFINITION_BYTES = 16_000
WEB_IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})


class Format(ABC):
    """One provider's wire shapes. It holds no state, so one instance serves everyone."""

    name: ClassVar[str]
    max_tools: ClassVar[int | None] = None
    """The provider's limit on tools in one request."""
    strict_mode: ClassVar[type[StrictMode] | None] = None

    def definition(self, definition: Definition, *, strict: bool = False) -> JsonObject:
        """One tool as plain data."""
        return self._declare_all([definition], strict)[0]

    def tools(self, definitions: Iterable[Definition], *, strict: bool = False) -> Any:
        """The `tools` argument of one request."""
        return self.collect(self._declare_all(definitions, strict))

    def messages(self, calls: list[ToolCall], results: list[Result]) -> list[JsonObject]:
        """The messages that answer these calls."""
        answers = [self.answer(call, result) for call, result in zip(calls, results, strict=True)]
        return self.enclose(answers) if answers else []

    @abstractmethod
    def declare(self, definition: Definition, schema: JsonObject, strict: bool) -> JsonObject:
        """One tool that takes `schema`, which is fit for strict mode if `strict` is set."""

    @abstractmethod
    def calls(self, items: Sequence[object]) -> list[ToolCall]:
        """The calls among a reply's items that are the application's to answer."""

    @abstractmethod
    def answer(self, call: ToolCall, result: Result) -> JsonObject: ...

    def collect(self, tools: list[JsonObject]) -> Any:
        return tools

    def enclose(self, answers: list[JsonObject]) -> list[JsonObject]:
        return answers

    def _declare_all(self, definitions: Iterable[Definition], strict: bool) -> list[JsonObject]:
        if not (strict and self.strict_mode):
            return [self.declare(each, each.parameters, False) for each in definitions]
        budget = Budget(self.strict_mode.request_limits)
        return [
            self._declare_strict(each, self.strict_mode, budget)
            or self.declare(each, each.parameters, False)
            for each in definitions
        ]

    def _declare_strict(
        self, definition: Definition, mode: type[StrictMode], budget: Budget
    ) -> JsonObject | None:
        if budget.is_spent:
            return None
        rewrite = mode(definition.parameters)
        try:
            tool = self.declare(definition, rewrite.schema(), True)
        except Unsupported:
            return None
        return tool if fits(tool) and budget.take(rewrite.cost) else None


@dataclass(slots=True)
class ForeignCall(ToolCall):
    """A call to some other kind of tool than a function. It never runs, yet needs an answer."""

    kind: str = ""


def fits(tool: JsonObject) -> bool:
    return len(json.dumps(tool)) <= MAX_DEFINITION_BYTES


def signature(definition: Definition, schema_key: str, schema: JsonObject) -> JsonObject:
    return {"name": definition.name, "description": definition.description, schema_key: schema}


def function_call(node: object, arguments_key: str, id: str = "") -> ToolCall:
    arguments = get(node, arguments_key)
    return ToolCall(get_text(node, "name"), {} if arguments is None else arguments, id)


def foreign_call(node: object, kind: str, id: str) -> ForeignCall:
    refusal = f"Not run: only function tools can be called here, and this is of kind {kind!r}."
    return ForeignCall(get_text(node, "name") or kind, {}, id, refusal, kind)


def unanswered(items: Sequence[object], calls: list[ToolCall]) -> list[ToolCall]:
    """`calls` without those whose result is among the items: they have run already."""
    answered = {
        get_text(item, "call_id")
        for item in items
        if get_text(item, "type").endswith(("_output", "_result"))
    }
    return [call for call in calls if not (call.id and call.id in answered)]


def images_of(result: Result, accepted: Collection[str] = WEB_IMAGES) -> list[Image]:
    """Providers reject the whole request over an unknown image type, or an image in an error."""
    if result.is_error:
        return []
    return [image for image in result.images if image.media_type in accepted]


def base64_of(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def text_of(result: Result) -> str:
    """The result's text for formats that reject a blank text block."""
    return result.content if result.content.strip() else "(empty)"


def data_url_of(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_of(image)}"
