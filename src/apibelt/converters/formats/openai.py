"""OpenAI's three APIs. Chat Completions also serves Ollama, vLLM and llama.cpp."""

from collections.abc import Sequence

from apibelt.converters.formats.base import (
    ForeignCall,
    Format,
    data_url_of,
    foreign_call,
    function_call,
    images_of,
    signature,
    unanswered,
)
from apibelt.converters.formats.fields import get, get_text
from apibelt.converters.formats.stop_reasons import CUT_OFF
from apibelt.converters.formats.strict import OpenAIStrict
from apibelt.core.json import JsonObject
from apibelt.core.types import Definition, Result, ToolCall


class _CallByName(ToolCall):
    """Ollama's native API has no ids, and pairs a result with its call by name."""


class Chat(Format):
    name = "openai"
    max_tools = 128
    strict_mode = OpenAIStrict

    def declare(self, definition: Definition, schema: JsonObject, strict: bool) -> JsonObject:
        function = signature(definition, "parameters", schema)
        if strict:
            function["strict"] = True
        return {"type": "function", "function": function}

    def calls(self, items: Sequence[object]) -> list[ToolCall]:
        return [self._call(item, get_text(item, "id")) for item in items]

    def answer(self, call: ToolCall, result: Result) -> JsonObject:
        message = {"role": "tool", "tool_call_id": call.id, "content": result.content}
        if isinstance(call, _CallByName):
            del message["tool_call_id"]
            message["tool_name"] = call.name
        return message

    def _call(self, item: object, id: str) -> ToolCall:
        if (function := get(item, "function")) is not None:
            call = function_call(function, "arguments", id)
            return _CallByName(call.name, call.arguments) if get(item, "id") is None else call
        kind = get_text(item, "type") or "unknown"
        return foreign_call(get(item, kind), kind, id)


class Functions(Format):
    name = "openai-functions"
    max_tools = 128

    def declare(self, definition: Definition, schema: JsonObject, strict: bool) -> JsonObject:
        return signature(definition, "parameters", schema)

    def calls(self, items: Sequence[object]) -> list[ToolCall]:
        return [function_call(item, "arguments") for item in items]

    def answer(self, call: ToolCall, result: Result) -> JsonObject:
        return {"role": "function", "name": call.name, "content": result.content}


class Responses(Format):
    name = "openai-responses"
    strict_mode = OpenAIStrict

    def declare(self, definition: Definition, schema: JsonObject, strict: bool) -> JsonObject:
        # Without `strict`, this API makes the schema strict and optional arguments required.
        return {"type": "function", **signature(definition, "parameters", schema), "strict": strict}

    def calls(self, items: Sequence[object]) -> list[ToolCall]:
        return unanswered(items, [call for item in items if (call := self._call(item))])

    def answer(self, call: ToolCall, result: Result) -> JsonObject:
        if isinstance(call, ForeignCall):
            return self._decline(call, result.content)
        images = [
            {"type": "input_image", "image_url": data_url_of(each)} for each in images_of(result)
        ]
        text = result.content
        output = [{"type": "input_text", "text": text}, *images] if images else text
        return {"type": "function_call_output", "call_id": call.id, "output": output}

    def _call(self, item: object) -> ToolCall | None:
        kind = get_text(item, "type")
        if kind == "function_call":
            call = function_call(item, "arguments", get_text(item, "call_id"))
            if get(item, "status") in ("incomplete", "in_progress"):
                call.refusal = CUT_OFF
            return call
        if kind in ("custom_tool_call", "apply_patch_call", "shell_call"):
            is_hosted = get_text(get(item, "environment"), "type").startswith("container")
            return None if is_hosted else foreign_call(item, kind, get_text(item, "call_id"))
        return None

    def _decline(self, call: ForeignCall, text: str) -> JsonObject:
        item: JsonObject = {"type": f"{call.kind}_output", "call_id": call.id, "output": text}
        if call.kind == "apply_patch_call":
            item["status"] = "failed"
        elif call.kind == "shell_call":
            outcome = {"type": "exit", "exit_code": 1}
            item["output"] = [{"stdout": "", "stderr": text, "outcome": outcome}]
        return item
