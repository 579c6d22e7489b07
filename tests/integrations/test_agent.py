import asyncio
import gc
import subprocess
import sys
import threading

import openai
import pytest

import apibelt
from apibelt.integrations.agent import (
    Agent,
    Answer,
    CallDelta,
    CallFinished,
    CallStarted,
    ModelError,
    TextDelta,
)
from apibelt.integrations.agent.model import Model
from tests.support.documents import document, operation
from tests.support.fake_model import FakeModel, Turn, calling, events, history_of
from tests.support.servers import Reply

LIST, DELETE = ("listNotes", {"q": "天气"}), ("deleteNote", {"id": "1"})


@pytest.fixture
def fake():
    with FakeModel(calling(LIST), "Nothing there.") as running:
        yield running


@pytest.fixture(params=["chat", "responses"])
def endpoint(request):
    return request.param


@pytest.fixture
def agent(load, fake, endpoint):
    def make(api=None, kind=openai.OpenAI, **options):
        return Agent(api or load(), "m", client=fake.client(kind), endpoint=endpoint, **options)

    return make


async def answer_by(way, agent, question):
    match way:
        case "ask":
            return agent.ask(question)
        case "aask":
            return await agent.aask(question)
        case "stream":
            return list(agent.stream(question))[-1]
    return [event async for event in agent.astream(question)][-1]


def results_in(request):
    results = [each for each in history_of(request) if each.keys() & {"output", "tool_call_id"}]
    return [each.get("output") or each["content"] for each in results]


@pytest.mark.parametrize("kind", [openai.OpenAI, openai.AsyncOpenAI])
@pytest.mark.parametrize("way", ["ask", "aask", "stream", "astream"])
async def test_every_way_of_asking_works_with_either_client(agent, fake, server, way, kind):
    fake.turns = [
        calling(LIST, ("getNote", {"id": "7"})),
        calling(("getNote", {"id": "8"})),
        "好了",
    ]
    server.answer = lambda seen: {"path": seen.path}
    answer = await answer_by(way, agent(kind=kind, temperature=0), "Look.")
    assert (str(answer), answer.stop, answer.steps) == ("好了", "done", 3)
    assert [each.step for each in answer.calls] == [1, 1, 2]
    assert results_in(fake.requests[-1]) == [
        f'{{"path":"{path}"}}' for path in ("/notes", "/notes/7", "/notes/8")
    ]
    assert {(each["temperature"], "stream" in each) for each in fake.requests} == {
        (0, "stream" in way)
    }


def test_reads_of_one_step_overlap(agent, fake, server):
    both = threading.Barrier(2)
    server.answer = lambda seen: {"place": both.wait(20)}
    fake.turns[0] = calling(LIST, ("getNote", {"id": "7"}))
    assert sorted(each.result.data["place"] for each in agent().ask("Both.").calls) == [0, 1]


def test_events_come_in_order(agent):
    seen = list(agent().stream("Look."))
    assert list(dict.fromkeys(map(type, seen))) == [
        *(CallDelta, CallStarted, CallFinished, TextDelta, Answer)
    ]
    drafts = [each for each in seen if isinstance(each, CallDelta)]
    assert {(each.id, each.name) for each in drafts} == {("call_1", "listNotes")}
    assert "".join(each.arguments for each in drafts) == seen[-1].calls[0].call.arguments
    assert "".join(each.text for each in seen if isinstance(each, TextDelta)) == "Nothing there."


@pytest.mark.parametrize("way", ["ask", "stream"])
async def test_unknown_fields_go_back_unchanged(agent, fake, endpoint, way):
    extra = {"reasoning_content": "hmm, hmm, hmm, hmm", "vendor": {"trail": [1, 1]}}
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    fake.turns[0] = Turn(calls=[("listNotes", "{ }")], extra=extra, call_extra=signed)
    await answer_by(way, agent(), "Look.")
    function = {"name": "listNotes", "arguments": "{ }"}
    call = {"id": "call_1", "type": "function", "function": function, **signed}
    expected = {
        "chat": [{"role": "assistant", "content": None, "tool_calls": [call], **extra}],
        "responses": [
            {"type": "reasoning", "id": "rs_1", "summary": [], **extra},
            {"type": "function_call", "id": "fc_call_1", "call_id": "call_1", **function, **signed},
        ],
    }
    assert history_of(fake.requests[1])[1:-1] == expected[endpoint]


def test_the_tool_list_stays_until_reset(agent, fake, load):
    api = load()
    talk = agent(api, instructions="Be brief.")
    talk.ask("One.")
    api.add(document({"GET /x": operation("extra")}), name="new", base_url=fake.url)
    talk.ask("Two.")
    talk.reset()
    talk.ask("Three.")
    assert ["new_extra" in str(each["tools"]) for each in fake.requests] == [0, 0, 0, 1]
    assert [each["content"] for each in history_of(fake.requests[-1])] == ["Be brief.", "Three."]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("required", "auto"),
        ("none", "none"),
        ({"type": "function", "name": "listNotes"}, "auto"),
        ({"type": "allowed_tools", "mode": "required"}, {"type": "allowed_tools", "mode": "auto"}),
        (
            {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": []}},
            {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": []}},
        ),
    ],
)
def test_a_forced_choice_holds_for_the_first_step_of_each_question(agent, fake, first, later):
    talk = agent(tool_choice=first)
    talk.ask("One.")
    talk.ask("Two.")
    assert [each["tool_choice"] for each in fake.requests] == [first, later, first]


def test_the_step_limit_leaves_a_history_that_can_go_on(agent, fake):
    fake.turns = [calling(LIST), calling(LIST), "At last."]
    talk = agent(max_steps=2)
    assert (talk.ask("Loop.").stop, len(fake.requests)) == ("max_steps", 2)
    assert talk.ask("Go on.").text == "At last."


def test_ctrl_c_leaves_a_history_that_can_go_on(agent, fake, load, server):
    def interrupt(call):
        raise KeyboardInterrupt

    records = []
    fake.turns[0] = calling(DELETE)
    talk = agent(load(audit=records.append), approve=interrupt)
    with pytest.raises(KeyboardInterrupt):
        talk.ask("Delete it.")
    assert ([each["decision"] for each in records], server.seen) == (["cancelled"], [])
    assert talk.ask("Well?").stop == "done"
    assert results_in(fake.requests[-1])[0].startswith("Interrupted")


async def test_cancelling_leaves_a_history_that_can_go_on(agent, fake):
    async def cancel(call):
        task.cancel()
        await asyncio.Event().wait()

    fake.turns[0] = calling(DELETE)
    talk = agent(approve=cancel)
    task = asyncio.create_task(talk.aask("Delete it."))
    await asyncio.wait([task])
    assert task.cancelled()
    assert (await talk.aask("Well?")).stop == "done"


@pytest.mark.parametrize("last", [CallDelta, CallStarted, CallFinished, TextDelta])
def test_a_stream_can_be_left_at_any_event(agent, server, last):
    talk = agent()
    for event in talk.stream("Look."):
        if isinstance(event, last):
            break
    assert len(server.seen) == (last in (CallFinished, TextDelta))
    assert talk.ask("Again.").text == "Nothing there."


@pytest.mark.parametrize("decision", [True, False])
def test_approval_is_asked_on_the_callers_thread(agent, fake, server, decision):
    threads = []
    fake.turns[0] = calling(DELETE)
    talk = agent(approve=lambda call: threads.append(threading.current_thread()) or decision)
    assert talk.ask("Delete it.").calls[0].result.is_error != decision
    assert (threads, len(server.seen)) == ([threading.current_thread()], decision)


def test_calls_carry_credentials_and_context(agent, load, server):
    records = []
    talk = agent(load(audit=records.append), auth="anns-token", context={"user": "ann"})
    talk.ask("Look.")
    assert server.last.headers["authorization"] == "Bearer anns-token"
    assert [each["context"] for each in records] == [
        {"conversation": talk.id, "user": "ann", "turn": 1, "question": "Look.", "step": 1}
    ]


@pytest.mark.parametrize("way", ["ask", "stream"])
async def test_a_cut_off_reply_runs_no_call(agent, fake, server, way):
    fake.turns = [Turn(calls=[LIST], is_cut_off=True), Turn("And th", is_cut_off=True)]
    answer = await answer_by(way, agent(), "Look.")
    assert (answer.stop, answer.text, server.seen) == ("cut_off", "And th", [])


def test_a_reply_of_only_reasoning_is_fit_to_send_back(agent, fake, endpoint):
    fake.turns = [Turn(extra={"encrypted_content": "x"}, is_cut_off=True)]
    talk = agent()
    talk.ask("Think.")
    kept = {"chat": ["Think.", ""], "responses": ["Think."]}
    assert [each["content"] for each in talk.messages] == kept[endpoint]


@pytest.mark.parametrize("way", ["ask", "stream"])
@pytest.mark.parametrize(
    "failure",
    [
        Reply({"error": {"message": "Bad key scripted-key"}}, 401),
        Reply("<html>", headers={"Content-Type": "text/html"}),
        Reply("{", headers={"Content-Type": "application/json"}),
        Reply({"error": {"message": "overloaded"}}),
    ],
)
async def test_a_failing_model_raises_and_the_question_is_forgotten(agent, fake, failure, way):
    fake.turns = [failure]
    talk = agent()
    with pytest.raises(ModelError, match=f"The model at {fake.url} failed") as raised:
        await answer_by(way, talk, "Look.")
    assert "scripted-key" not in str(raised.value)
    assert talk.messages == []


def chunks(*deltas, finish_reason="tool_calls"):
    choices = [{"delta": delta} for delta in deltas] + [{"finish_reason": finish_reason}]
    return events(*({"choices": [choice]} for choice in choices), {"choices": [], "usage": {}})


def piece(arguments, name=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


@pytest.mark.parametrize(
    "deltas",
    [
        [
            piece("{", "listNotes", id="a", index=0),
            piece("{", "getNote", id="b", index=1),
            piece('"id":"7"}', index=1),
            piece("}", index=0),
        ],
        [
            piece("{}", "listNotes", id="a", index=0),
            piece('{"id":"7"}', "getNote", id="b", index=0),
        ],
        [piece("{}", "listNotes", id="a"), piece('{"id"', "getNote", id="b"), piece(':"7"}')],
        [piece(part, "listNotes", id="a", index=0, type="function") for part in "{}"]
        + [piece('{"id":"7"}', "get", id="b", index=1), piece("", "Note", id="", index=1)],
    ],
    ids=["interleaved", "all index 0", "no index", "repeated and split labels"],
)
def test_servers_stream_calls_in_different_ways(load, fake, deltas):
    fake.turns[0] = chunks(*({"role": "assistant"} | delta for delta in deltas))
    list(Agent(load(), "m", client=fake.client()).stream("Look."))
    message = fake.requests[1]["messages"][1]
    assert message["role"] == "assistant"
    assert message["tool_calls"] == [
        {"type": "function", "id": "a", "function": {"name": "listNotes", "arguments": "{}"}},
        {"type": "function", "id": "b", "function": {"name": "getNote", "arguments": '{"id":"7"}'}},
    ]


def test_streamed_reasoning_blocks_are_joined(load, fake):
    text, sealed = {"type": "text", "index": 0}, {"type": "encrypted", "index": 0, "data": "x"}
    blocks = [text | {"text": "ha"}, text | {"text": "ha", "signature": "s"}, sealed]
    fake.turns = [chunks(*({"reasoning_details": [each]} for each in blocks), finish_reason="stop")]
    talk = Agent(load(), "m", client=fake.client())
    list(talk.stream("Think."))
    joined = text | {"text": "haha", "signature": "s"}
    assert talk.messages[1]["reasoning_details"] == [joined, sealed]


def test_streamed_calls_with_empty_ids_stay_apart(load, fake, server):
    calls = (piece(f'{{"id": "{each}"}}', "getNote", id="", index=0) for each in "12")
    fake.turns[0] = chunks(*calls)
    talk = Agent(load(), "m", client=fake.client())
    list(talk.stream("Look."))
    assert sorted(seen.path for seen in server.seen) == ["/notes/1", "/notes/2"]
    assert all("tool_call_id" in each for each in talk.messages if each["role"] == "tool")


def test_a_stream_that_breaks_off_runs_no_call(load, fake, server):
    fake.turns[0] = chunks(piece("{}", "listNotes", id="a", index=0), finish_reason=None)
    *_, answer = Agent(load(), "m", client=fake.client()).stream("Look.")
    assert ("cut off" in answer.calls[0].result.content, server.seen) == (True, [])


def test_agents_can_share_an_async_client_and_leave_no_thread(load, fake):
    api, client = load(), fake.client(openai.AsyncOpenAI)
    before = {each for each in threading.enumerate() if each.name == "apibelt"}
    for _ in range(3):
        assert Agent(api, "m", client=client).ask("Look.").stop == "done"
        gc.collect()
    assert {each for each in threading.enumerate() if each.name == "apibelt"} <= before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temprature": 0}, "Did you mean temperature"),
        ({"stream": True}, "stream is not a model option"),
        ({"max_steps": 0}, "max_steps"),
        ({"endpoint": "completions"}, "endpoint must be"),
        ({"context": "ann"}, "must be a dict"),
        ({"client": None}, "Set OPENAI_API_KEY"),
    ],
)
def test_mistakes_in_the_set_up_are_named(load, fake, monkeypatch, options, message):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with pytest.raises(apibelt.Error, match=message):
        Agent(load(), "m", **{"client": fake.client()} | options)


def test_openai_is_imported_late_and_an_open_stream_does_not_hold_up_the_exit(fake, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", fake.base_url)
    program = """
import sys, apibelt
from apibelt.integrations.agent import Agent
assert "openai" not in sys.modules
stream = Agent(apibelt.Toolbox(), "m").stream("Look.")
print(next(stream).name)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "listNotes\n", "")


@pytest.mark.parametrize("way", ["ask", "stream"])
async def test_the_history_holds_only_arguments_that_a_server_can_parse(way, agent, fake, server):
    calls = [("listNotes", "{'q': 'a',}"), ("listNotes", ""), ("listNotes", '{"q": "Once up')]
    fake.turns = [Turn(calls=calls, is_cut_off=True), "Sorry."]
    answer = await answer_by(way, agent(), "Go.")
    history = history_of(fake.requests[1])
    kept = [call["function"] for each in history for call in each.get("tool_calls", ())]
    kept += [each for each in history if each.get("type") == "function_call"]
    assert [each["arguments"] for each in kept] == ['{"q": "a"}', "{}", "{}"]
    assert (answer.calls[2].call.arguments, len(server.seen)) == (calls[2][1], 2)


def chunk(delta, stop=None):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": stop}]}


def test_a_reply_that_the_provider_broke_off_is_not_done(load, fake):
    fake.turns = [events(chunk({"content": "You have 1"}), chunk({}, "error"))]
    *_, answer = Agent(load(), "m", client=fake.client()).stream("How many?")
    assert answer.stop == "cut_off"


def test_mistral_streams_a_list_of_parts_and_then_text(load, fake):
    def said(text):
        return {"type": "text", "text": text}

    def thought(text):
        return {"type": "thinking", "thinking": [said(text)]}

    contents = ["", [thought("Hm")], [thought("."), said("Not")], " now.", None, ""]
    fake.turns = [events(*(chunk({"content": each}) for each in contents), chunk({}, "stop"))]
    agent = Agent(load(), "m", client=fake.client())
    assert list(agent.stream("Well?"))[-1].text == "Not now."
    assert agent.messages[-1]["content"] == [thought("Hm."), said("Not now.")]


@pytest.mark.parametrize(
    ("host", "format"),
    [
        ("api.openai.com", "openai-responses"),
        ("eu.api.openai.com", "openai-responses"),
        ("notapi.openai.com", "openai"),
        ("api.openai.com.example", "openai"),
    ],
)
def test_openais_own_hosts_get_the_responses_api(host, format):
    client = openai.OpenAI(api_key="unused", base_url=f"https://{host}/v1")
    assert Model("m", client).endpoint.format == format
