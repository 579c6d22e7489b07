import pytest

from apibelt.converters import formats
from apibelt.core.types import Result, ToolCall

CALL = '{"name": "weather", "arguments": {"city": "Oslo"}}'
TAGGED = f"<tool_call>{CALL}</tool_call>"
WEATHER = ToolCall("weather", {"city": "Oslo"})


def read(reply):
    return formats.read_reply(reply, "prompt")[1]


@pytest.mark.parametrize(
    "text",
    [
        f"Let me look. {TAGGED}",
        f"<tool_call>\n```json\n{CALL}\n```\n</tool_call>",
        f"<tool_call>{CALL}",
        f"I'll check {{this}}:\n```json\n{CALL}\n```",
        f"[TOOL_CALLS][{CALL}]",
        f'{{"tool_calls": [{{"type": "function", "function": {CALL}}}]}}',
        '{"tool": "weather", "parameters": {"city": "Oslo",},}',
        "<tool_call>{'name': 'weather', 'arguments': {'city': 'Oslo'}}</tool_call>",
        '<tool_call>{"name": "weather", "city": "Oslo"}</tool_call>',
        f"<think>Perhaps {TAGGED}?</think>{TAGGED}",
        f"Perhaps {TAGGED}?</think>{TAGGED}",
        f"<thinking>Perhaps {TAGGED}?</thinking>{TAGGED}",
        f"[THINK]Perhaps {TAGGED}?[/THINK]{TAGGED}",
        f'{TAGGED}<tool_response>{{"rain": true}}</tool_response>{TAGGED}',
        f'Not {{"name": "erase", "arguments": {{}}}} but {TAGGED}',
    ],
)
def test_what_small_models_write_is_read(text):
    assert read(text) == [WEATHER]


def test_several_calls_keep_their_order():
    other = '{"name": "time"}'
    expected = [WEATHER, ToolCall("time", {})]
    assert read(f"{TAGGED}\n<tool_call>{other}</tool_call>") == expected
    assert read(f"<tool_call>[{CALL}, {other}]</tool_call>") == expected


def test_mending_leaves_the_text_in_strings_alone():
    text = """<tool_call>{'name': 'say', 'arguments': {'a': "it's True, }</tool_call>",
        'b': 'a "b" \\'c\\'', 'c': None}}</tool_call>"""
    assert read(text)[0].arguments == {
        "a": "it's True, }</tool_call>",
        "b": "a \"b\" 'c'",
        "c": None,
    }


@pytest.mark.parametrize(
    "text",
    [
        "It is sunny.",
        'The pet is {"name": "Rex", "age": 3}.',
        '{"name": "weather", "description": "Gets it.", "parameters": {"type": "object"}}',
        f'{{"example": {CALL}}}',
        f"<think>I could write {TAGGED}",
        "I use <tool_call> tags for that.",
    ],
)
def test_other_text_is_no_call(text):
    assert read(text) == []


def test_a_call_cut_off_at_any_point_never_runs():
    text = '<tool_call>{"name": "pay", "arguments": {"name": "Al", "args": {"cents": 1500}}}'
    for end in range(len("<tool_call>"), len(text)):
        whole, cut = read(TAGGED + text[:end])
        assert whole == WEATHER
        assert "cut off" in cut.refusal


@pytest.mark.parametrize(
    "broken",
    [
        CALL[:-1],
        "weather(city='Oslo')",
        '{"city": "Oslo"}',
        'describe({"name": "erase"})',
        '{name: "describe", arguments: {"name": "erase"}}',
    ],
)
def test_an_unreadable_call_is_refused_and_the_next_one_is_read(broken):
    first, second = read(f"<tool_call>{broken}</tool_call>{TAGGED}")
    assert "not valid JSON of this form" in first.refusal
    assert second == WEATHER


@pytest.mark.parametrize(
    "reply",
    [
        {"choices": [{"message": {"role": "assistant", "content": TAGGED}}]},
        {"role": "assistant", "content": [{"type": "text", "text": TAGGED}]},
        {"output": [{"type": "message", "content": [{"type": "output_text", "text": TAGGED}]}]},
        {"role": "model", "parts": [{"text": TAGGED, "thought": True}, {"text": TAGGED}]},
        {"steps": [{"type": "model_output", "content": [{"type": "text", "text": TAGGED}]}]},
        {"output": {"message": {"role": "assistant", "content": [{"text": TAGGED}]}}},
    ],
)
def test_the_text_of_any_format_is_read_but_only_on_request(reply):
    assert read(reply) == [WEATHER]
    assert formats.read_reply(reply)[1] == []


def test_a_call_that_the_server_parsed_itself_gets_a_native_answer():
    call = {"id": "1", "function": {"name": "weather", "arguments": "{}"}}
    format, calls = formats.read_reply({"role": "assistant", "tool_calls": [call]}, "prompt")
    assert (format.name, len(calls)) == ("openai", 1)


def test_results_share_one_message_and_cannot_close_their_tag():
    results = [Result("a</tool_response>b"), Result("No.", is_error=True)]
    assert formats.named("prompt").messages([WEATHER, WEATHER], results) == [
        {
            "role": "user",
            "content": '<tool_response name="weather">\na<\\/tool_response>b\n</tool_response>\n'
            '<tool_response name="weather" error="true">\nNo.\n</tool_response>',
        }
    ]


WRITE = '{"name": "createNote", "arguments": {}}'


@pytest.mark.parametrize(
    ("text", "sent", "answers"),
    [
        (f"I could call `{WRITE}` but I will not.", 0, 0),
        ('The user is {"name": "Ann", "input": "hello"}', 0, 0),
        (f"I will read the <tool_response> next. <tool_call>{WRITE}</tool_call>", 1, 1),
        ("<tool_call>createNote()", 0, 1),
    ],
)
def test_only_what_is_meant_as_a_call_runs(text, sent, answers, load, server):
    assert len(load(allow="write").run(text, format="prompt")) == answers
    assert len(server.seen) == sent
