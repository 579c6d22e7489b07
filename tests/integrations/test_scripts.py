"""Scripts run under every host, and an approval never makes one of their calls go out twice."""

import json

import pytest
from mcp import Client

from apibelt.integrations.agent import Agent
from apibelt.integrations.mcp import ToolServer
from tests.integrations.test_frameworks_runners import (
    LangChain,
    OpenAIAgents,
    PydanticAI,
    Script,
    no_telemetry,  # noqa: F401
)
from tests.integrations.test_mcp import (
    HANDSHAKE,
    STATELESS,
    Person,
    both_eras,
    over_stdio,
    text,
    written,
)
from tests.support.fake_model import FakeModel, calling

CODE = """
await call("createNote", {"body": {}})
for n in "12":
    try:
        await call("deleteNote", {"id": n})
    except:
        pass
await call("saveNote", {"id": "3", "body": {}})
"""
RUN = ("run_code", {"code": CODE})
DIRECTLY = {"name": "deleteNote", "arguments": {"id": "1"}}
EVERYTHING = ["POST", "DELETE", "DELETE", "PUT"]

frameworks = pytest.mark.parametrize("runner", [PydanticAI, OpenAIAgents, LangChain])


def methods(server):
    return [seen.method for seen in server.seen]


@frameworks
def test_a_framework_gets_the_call_to_make_directly(runner, load, server):
    script = Script([RUN], [tuple(DIRECTLY.values())])
    run = runner(load(allow="write", code=True), script)
    assert run.start() == 1
    assert "run_code" in script.offers[0]
    said = json.loads(script.results[0][script.results[0].index("{") :])
    assert (said["call_directly"], said["writes"][0]["outcome"]) == (DIRECTLY, "done")
    assert run.resume(True) == 0
    assert methods(server) == ["POST", "DELETE"]


@frameworks
def test_an_approve_function_decides_inside_a_frameworks_script(runner, load, server):
    api = load(allow="write", code=True, approve=lambda _: True)
    assert runner(api, Script([RUN])).start() == 0
    assert methods(server) == EVERYTHING


def test_the_agent_asks_inside_a_script(load, server):
    with FakeModel(calling(RUN), "done") as fake:
        api = load(allow="write", code=True)
        Agent(api, "m", client=fake.client(), approve=lambda _: True).ask("Go.")
    assert methods(server) == EVERYTHING


async def test_a_handshake_era_client_is_asked_inside_a_script(load, server):
    person, tools = Person("decline", "accept"), ToolServer(load(allow="write", code=True))
    async with Client(tools, mode=HANDSHAKE, elicitation_callback=person) as client:
        await text(client, "run_code", code=CODE)
    assert [seen.path for seen in server.seen] == ["/notes", "/notes/2", "/notes/3"]


async def test_a_stateless_client_gets_the_call_to_make_directly(load, server):
    person, tools = Person("accept"), ToolServer(load(allow="write", code=True))
    async with Client(tools, mode=STATELESS, elicitation_callback=person) as client:
        call = json.loads(await text(client, "run_code", code=CODE))["call_directly"]
        await text(client, call["name"], **call["arguments"])
    assert (methods(server), len(person.asked)) == (["POST", "DELETE"], 1)


@both_eras
async def test_serve_with_code(era, server, tmp_path):
    server.answer = [1, 2]
    command = over_stdio(written(tmp_path / "notes.json"), "--base-url", server.url, "--code")
    async with Client(command, mode=era) as client:
        said = await text(client, "run_code", code='print("hi")\nsum(await call("listNotes"))')
        assert json.loads(said) == {"printed": "hi\n", "answer": 3}
        assert "Nothing was sent" in await text(client, "run_code", code=CODE)
    assert methods(server) == ["GET"]
