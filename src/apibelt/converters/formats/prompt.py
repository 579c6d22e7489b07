"""Tools as text, for models with no tool support."""

from collections.abc import Sequence

from apibelt.converters.formats.base import Format, signature
from apibelt.converters.formats.fields import spoken_text
from apibelt.converters.formats.text_calls import EXAMPLE, calls_in
from apibelt.core import json
from apibelt.core.json import JsonObject
from apibelt.core.types import Definition, Result, ToolCall

_INSTRUCTIONS = """\
You can call these tools. Each line is one tool, with a JSON Schema for its arguments.
<tools>
{tools}
</tools>
To call a tool, write this, once for each call, and then stop:
{example}
The results come back in <tool_response> tags. Never write those yourself.
When you need no tool, answer in plain text."""


class Prompt(Format):
    name = "prompt"

    def declare(self, definition: Definition, schema: JsonObject, strict: bool) -> JsonObject:
        return signature(definition, "parameters", schema)

    def collect(self, tools: list[JsonObject]) -> str:
        return _INSTRUCTIONS.format(tools="\n".join(map(json.dumps, tools)), example=EXAMPLE)

    def calls(self, items: Sequence[object]) -> list[ToolCall]:
        return calls_in(spoken_text(items))

    def answer(self, call: ToolCall, result: Result) -> JsonObject:
        error = ' error="true"' if result.is_error else ""
        # An API's data must not close the tag and go on to speak as the user.
        text = result.content.replace("</tool_response", "<\\/tool_response")
        opening = f"<tool_response name={json.dumps(call.name)}{error}>"
        return {"role": "user", "content": f"{opening}\n{text}\n</tool_response>"}

    def enclose(self, answers: list[JsonObject]) -> list[JsonObject]:
        # One message, because many chat templates insist that roles alternate.
        return [{"role": "user", "content": "\n".join(each["content"] for each in answers)}]
