import mcp.types
import pytest
from openai.types.responses import ResponseFunctionToolCall

from apibelt.converters import formats
from apibelt.core.errors import Error
from apibelt.core.types import Image, Result

ARGS = {"city": "Oslo"}
TEXT = '{"city": "Oslo"}'
CHAT = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": TEXT}}
ITEM = {"type": "function_call", "id": "fc", "call_id": "1", "name": "weather", "arguments": TEXT}
USE = {"type": "tool_use", "id": "1", "name": "weather", "input": ARGS}
PART = {"functionCall": {"id": "1", "name": "weather", "args": ARGS}}
STEP = {"type": "function_call", "id": "1", "name": "weather", "arguments": ARGS}
TOOL_USE = {"toolUse": {"toolUseId": "1", "name": "weather", "input": ARGS}}
PARAMS = {"name": "weather", "arguments": ARGS}
SAID = {"type": "text", "text": "Done."}


def assistant(content=None, **rest):
    return {"role": "assistant", "content": content, **rest}


def chat(calls, stop="tool_calls"):
    return {"choices": [{"message": assistant(tool_calls=calls), "finish_reason": stop}]}


def gemini(parts, stop="STOP"):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": stop}]}


def bedrock(blocks, stop="tool_use"):
    return {"output": {"message": assistant(blocks)}, "stopReason": stop}


def answers(reply, result=None):
    format, calls = formats.read_reply(reply)
    return format.messages(calls, [result or Result(c.refusal or "ok") for c in calls])


@pytest.mark.parametrize(
    ("expected", "reply"),
    [
        ("openai", chat([CHAT])),
        ("openai", chat([CHAT])["choices"][0]),
        ("openai", assistant([SAID], tool_calls=[CHAT])),
        ("openai", [CHAT]),
        ("openai", {"message": assistant("", tool_calls=[{"function": PARAMS}]), "done": True}),
        ("openai-functions", assistant(function_call=CHAT["function"])),
        ("openai-responses", {"output": [{"type": "reasoning"}, ITEM], "status": "completed"}),
        ("openai-responses", [{"type": "web_search_call", "id": "w"}, ITEM]),
        ("openai-responses", ITEM),
        ("anthropic", assistant([SAID, USE], type="message", stop_reason="tool_use")),
        ("anthropic", [{**USE, "type": "server_tool_use"}, USE]),
        ("gemini", gemini([{"text": "Hm."}, PART])),
        ("gemini", gemini([PART])["candidates"][0]),
        ("gemini", {"role": "model", "parts": [{"function_call": PART["functionCall"]}]}),
        ("gemini-interactions", {"steps": [{"type": "thought"}, STEP], "status": "completed"}),
        ("gemini-interactions", [{"type": "google_search_call", "id": "g"}, STEP]),
        ("bedrock", bedrock([{"text": "Hm."}, TOOL_USE])),
        ("bedrock", assistant([{"toolUse": {"name": "x", "type": "server_tool_use"}}, TOOL_USE])),
        ("mcp", {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": PARAMS}),
        ("mcp", PARAMS),
        ("mcp", mcp.types.CallToolRequest(params=mcp.types.CallToolRequestParams(**PARAMS))),
    ],
)
def test_a_reply_is_told_by_its_shape(expected, reply):
    format, [call] = formats.read_reply(reply)
    assert (format.name, call.name, call.refusal) == (expected, "weather", None)
    assert call.arguments in (ARGS, TEXT)
    assert formats.read_reply(reply, expected) == (format, [call])


@pytest.mark.parametrize(
    "reply",
    [
        chat(None, "stop"),
        {"choices": []},
        assistant('<tool_call>{"name": "weather", "arguments": {}}</tool_call>'),
        assistant([SAID]),
        [SAID],
        [],
        {"output": [{"type": "message", **assistant([SAID])}]},
        gemini([{"text": "Done."}]),
        {"candidates": [{"finishReason": "SAFETY"}]},
        {"promptFeedback": {"blockReason": "SAFETY"}},
        bedrock([{"text": "Done."}], "end_turn"),
        {"steps": [STEP, {"type": "function_result", "call_id": "1", "result": "ran before"}]},
    ],
)
def test_a_reply_without_calls_needs_no_answer(reply):
    assert answers(reply) == []


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (iter([]), "stream"),
        ({"choices": [{"delta": {"tool_calls": [CHAT]}}]}, "stream"),
        ({"type": "message_start", "message": assistant([])}, "stream"),
        ([{"type": "response.output_item.added", "item": ITEM}], "stream"),
        ("Hello", 'format="prompt"'),
        (None, "NoneType"),
        ({"name": "weather", "args": ARGS}, "not a model's response"),
        ({"role": "user", "content": "Hi"}, "not a model's response"),
        ([{"role": "user", "content": "Hi"}, assistant(tool_calls=[CHAT])], "not a model's"),
        ({"type": "error", "error": {"message": "Overloaded"}}, "not a model's response"),
    ],
)
def test_what_is_no_reply_raises(reply, advice):
    with pytest.raises(Error, match=advice):
        formats.read_reply(reply)


def test_naming_the_wrong_format_raises():
    with pytest.raises(Error, match="'anthropic', not 'openai'"):
        formats.read_reply([USE], "openai")


@pytest.mark.parametrize(
    ("reply", "runs"),
    [
        (chat([CHAT, CHAT], "length"), [True, False]),
        (chat([CHAT, CHAT], "content_filter"), [False, False]),
        ({"message": assistant(tool_calls=[CHAT]), "done_reason": "length"}, [False]),
        ({"output": [ITEM, ITEM], "status": "incomplete"}, [True, False]),
        ([ITEM, {**ITEM, "status": "incomplete"}], [True, False]),
        (assistant([USE, USE], stop_reason="max_tokens"), [True, False]),
        (assistant([USE, SAID], stop_reason="max_tokens"), [True]),
        (assistant([USE, USE], stop_reason="schema_enforcement_failed"), [False, False]),
        (gemini([PART, PART, {"text": ""}], "MAX_TOKENS"), [True, False]),
        ({"steps": [STEP, STEP], "status": "incomplete"}, [True, False]),
        (bedrock([TOOL_USE, TOOL_USE], "max_tokens"), [True, False]),
        (bedrock([TOOL_USE], "malformed_tool_use"), [False]),
        *((chat([CHAT, CHAT], stop), [False, False]) for stop in ("error", "abort", "brand_new")),
        *((chat([CHAT], stop), [True]) for stop in (None, "stop", "tool_call", "eos", "COMPLETE")),
        ({"choices": [chat([CHAT], None)["choices"][0] | {"error": {"code": 502}}]}, [False]),
        (assistant([USE, SAID], stop_reason="server_timeout"), [False]),
        (gemini([PART], "OTHER"), [False]),
        ({"output": [ITEM], "status": "queued"}, [False]),
        ({"steps": [STEP], "status": "requires_action"}, [True]),
    ],
)
def test_only_calls_known_to_be_whole_may_run(reply, runs):
    assert [call.refusal is None for call in formats.read_reply(reply)[1]] == runs


def test_calls_to_other_kinds_of_tool_are_declined_in_their_own_shape():
    custom = {"id": "2", "type": "custom", "custom": {"name": "weather", "input": "Oslo"}}
    first, second = answers(chat([CHAT, custom]))
    assert (first["content"], second["tool_call_id"]) == ("ok", "2")
    assert second["content"].startswith("Not run")
    kinds = ["custom_tool_call", "apply_patch_call", "shell_call"]
    hosted = {"type": "shell_call", "call_id": "h", "environment": {"type": "container_reference"}}
    items = answers([hosted, *({"type": kind, "call_id": kind} for kind in kinds)])
    assert [(each["type"], each["call_id"]) for each in items] == [
        (f"{kind}_output", kind) for kind in kinds
    ]
    [block] = answers([{**USE, "toolset_name": "browser"}])[0]["content"]
    assert (block["toolset_name"], block["content"][:7]) == ("browser", "Not run")


@pytest.mark.parametrize("kind", ["function_call", "custom_tool_call"])
def test_a_responses_output_names_the_program_that_made_the_call(kind):
    caller = {"type": "program", "caller_id": "p1"}
    item = ResponseFunctionToolCall(**ITEM, caller=caller).model_copy(update={"type": kind})
    assert answers([item])[0]["caller"] == caller
    assert "caller" not in answers([ITEM])[0]


def test_a_call_without_an_id_is_answered_by_name():
    reply = {"message": assistant(tool_calls=[{"function": PARAMS}])}
    assert answers(reply) == [{"role": "tool", "content": "ok", "tool_name": "weather"}]


def test_what_a_provider_would_reject_is_left_out_of_a_result():
    drawing = Result("An image.", images=(Image("image/svg+xml", b"<svg/>"),))
    assert answers([USE], drawing)[0]["content"][0]["content"] == "An image."
    blank = answers([TOOL_USE], Result(""))[0]["content"][0]["toolResult"]
    assert blank["content"] == [{"text": "(empty)"}]


def test_an_mcp_result_is_what_the_sdk_expects():
    [message] = answers(PARAMS, Result("A map.", images=(Image("image/png", b"png"),)))
    result = mcp.types.CallToolResult.model_validate(message)
    assert (result.is_error, result.content[0].text) == (False, "A map.")
    assert (result.content[1].mime_type, result.content[1].data) == ("image/png", "cG5n")
    assert answers(PARAMS, Result("No.", is_error=True))[0]["isError"] is True


def test_a_frameworks_own_message_is_not_taken_for_one_without_calls(load):
    from langchain_core.messages import AIMessage
    from pydantic_ai.messages import ModelResponse, ToolCallPart

    message = AIMessage("", tool_calls=[{"name": "listNotes", "args": {}, "id": "1"}])
    for foreign in (message, message.tool_calls, ModelResponse([ToolCallPart("listNotes")])):
        with pytest.raises(Error, match="integrations"):
            load().run(foreign)
    use = {"type": "tool_use", "id": "1", "name": "listNotes", "input": {}}
    assert len(load().run({"type": "message", "content": [use]})) == 1


@pytest.mark.parametrize("stop", ["tool-calls", "toolCalls", "endTurn", "end", "eosFound"])
def test_other_spellings_of_a_good_stop_let_calls_run(stop):
    call = {"id": "1", "function": {"name": "weather", "arguments": "{}"}}
    choice = {"finish_reason": stop, "message": {"role": "assistant", "tool_calls": [call]}}
    assert [each.refusal for each in formats.read_reply({"choices": [choice]})[1]] == [None]
