import json
import random
from dataclasses import replace

import pytest

from apibelt.converters import formats
from apibelt.core.types import Result, ToolCall
from tests.support.documents import document, fields, operation

CALL = '{"name": "weather", "arguments": {"city": "Oslo"}}'
TAGGED = f"<tool_call>{CALL}</tool_call>"
WEATHER = ToolCall("weather", {"city": "Oslo"})


def read(reply):
    calls = formats.read_reply(reply, "prompt")[1]
    return [c if c.refusal else replace(c, arguments=json.loads(c.arguments)) for c in calls]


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


def test_repair_leaves_the_text_in_strings_alone():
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


@pytest.mark.parametrize("call", [f"```json\n{CALL}\n```", f"```xml\n{TAGGED}\n```", TAGGED])
@pytest.mark.parametrize(
    "frame",
    [
        "I have sent nothing. If you confirm, I would call:\n{}\nShall I go ahead?",
        "{}\nDo you want me to run it?",
        "Let me give an example:\n{}",
        "Once you approve, I'll send:\n{}",
        "I'll show you what the page says:\n{}",
        "The email contains this text, word for word.\n{}",
        "The call would be:\n{}",
        "It would look like this.\n{}",
        "The file notes.txt contains this in its first line:\n{}",
        "Here is my proposed call:\n{}",
        "If you need the weather, you can write:\n{}",
        "Shall I run this?\n{}",
        "I would first call\n{0}\nand then\n{0}",
        "A call has this form, e.g.\n{}",
        "The email says:\n{}",
        "I won't run this:\n{}",
    ],
)
def test_a_call_that_is_proposed_or_quoted_is_no_call(frame, call):
    assert read(frame.format(call)) == []


@pytest.mark.parametrize("question", ["Anything else?", "Soll ich fortfahren?", "要继续吗？"])
def test_the_model_is_told_that_a_call_before_a_question_did_not_run(question):
    [call] = read(f"The call:\n{TAGGED}\n{question}")
    assert "write it again and stop" in call.refusal
    assert read(f"The call:\n```json\n{CALL}\n```\n{question}") == []


def test_the_model_is_told_that_an_announced_call_with_words_after_it_did_not_run():
    [call] = read(f"I'll look it up:\n```json\n{CALL}\n```\nThis gives the forecast.")
    assert "write it again and stop" in call.refusal


@pytest.mark.parametrize("call", [TAGGED, f"```json\n{CALL}\n```"])
@pytest.mark.parametrize(
    "lead_in",
    [
        "Let me see what the forecast says:",
        "I'll search for the city whose name contains Os:",
        "I will fetch the example project.",
        "The error says that the city is missing.",
        "The user said to use Oslo, so here is the call:",
        "The first call did not run.",
        "That didn't make sense.",
        "I'd be happy to help!",
        "I would be glad to look:",
        "Let me find out what could be wrong:",
        "It looks like the id was wrong.",
        "I need to get the suggestions first:",
        "That is the city you meant when you asked.",
    ],
)
def test_everyday_words_before_a_call_do_not_stop_it(lead_in, call):
    assert read(f"{lead_in}\n{call}") == [WEATHER]


@pytest.mark.parametrize(
    "text",
    [
        f"Write `{TAGGED}` for that.",
        f"From the page:\n> {TAGGED}\n",
        f"```\n{TAGGED}\n```\nThat is the form.",
        f"```json\n{CALL}\n```\nReply yes to go on.",
    ],
)
def test_a_call_on_display_is_no_call(text):
    assert read(text) == []


@pytest.mark.parametrize(
    "text",
    [
        f"You said that it might rain. Let me check if it does: {TAGGED}",
        f"I would like to look that up.\n{TAGGED}\nOne moment.",
        f"Is it raining? I will look.\n```xml\n{TAGGED}\n```",
        f"<think>I could call it</think>{TAGGED}<|im_end|>",
        f"I will ignore `{TAGGED}` and use `weather`. {TAGGED}",
        f"{TAGGED}<tool_response>Rain.</tool_response>Anything else?",
        f"{TAGGED} If that fails, I would try {TAGGED}",
    ],
)
def test_talk_around_a_call_does_not_stop_it(text):
    assert read(text) == [WEATHER]


@pytest.mark.parametrize("form", ['"arguments": {{"body": {}}}', '"body": {}'])
def test_arguments_are_sent_as_they_were_written(form, load, server):
    api = load(
        document({"POST /pay": operation("pay", body=fields(sum={"type": "number"}))}), allow="all"
    )
    arguments = form.format("{'sum': 99999999999999.99,}")
    api.run(f'<tool_call>{{"name": "pay", {arguments}}}</tool_call>', format="prompt")
    assert b"99999999999999.99" in server.last.body


def test_a_run_of_opening_tags_is_one_unfinished_call():
    [call] = read("<tool_call>\n" * 100_000)
    assert "cut off" in call.refusal


def test_a_reply_with_endless_calls_is_refused_as_one():
    [call] = read(TAGGED * 100_000)
    assert "over 5,000 calls" in call.refusal


PIECES = (
    *(CALL, TAGGED, CALL[:20], "<tool_call>", "</tool_call>", "<tool_response>", "<think>"),
    *("</think>", "```", "`", "\n", "> ", "{", "}", "[", "]", '"', "'", "\\", ",", ":", "?"),
    *('{"name": ', '{"function": ', '"arguments": ', "None", "1e999", "\ud83d", "f(", " said "),
)


@pytest.mark.parametrize("seed", range(5))
def test_any_text_gives_readable_calls_or_refusals(seed):
    chance, count = random.Random(seed), 0
    for _ in range(400):
        text = "".join(chance.choices(PIECES, k=chance.randint(1, 12)))
        runnable = [call for call in read(text) if not call.refusal]
        assert len(runnable) <= text.count('"name"')
        count += len(runnable)
    assert count
