"""The Model Context Protocol: entries of `tools/list`, and the result of `tools/call`."""

from collections.abc import Sequence

from apibelt.converters.formats.base import Format, base64_of, function_call, signature
from apibelt.core.json import JsonObject
from apibelt.core.types import Definition, Result, ToolCall


class Mcp(Format):
    name = "mcp"

    def declare(self, definition: Definition, schema: JsonObject, strict: bool) -> JsonObject:
        tool = signature(definition, "inputSchema", schema)
        tool["annotations"] = {
            "readOnlyHint": definition.risk == "read",
            "destructiveHint": definition.risk == "destructive",
            "idempotentHint": definition.idempotent,
        }
        return tool

    def calls(self, items: Sequence[object]) -> list[ToolCall]:
        return [function_call(item, "arguments") for item in items]

    def answer(self, call: ToolCall, result: Result) -> JsonObject:
        images = [
            {"type": "image", "data": base64_of(each), "mimeType": each.media_type}
            for each in result.images
        ]
        content = [{"type": "text", "text": result.content}, *images]
        return {"content": content, "isError": result.is_error, "resultType": "complete"}
