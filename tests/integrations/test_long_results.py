"""A model selects, pages, follows suggestions and handles files through every interface."""

import asyncio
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
from tests.support.documents import INTEGER, document, operation, parameter
from tests.support.fake_model import FakeModel, calling
from tests.support.servers import Reply

ROWS = document({"GET /rows": operation("listRows", parameter("page", schema=INTEGER))})


def under_agent(api, mode, call):
    with FakeModel(calling(call), "done") as fake:
        answer = Agent(api, "m", client=fake.client(), mode=mode).ask("Go.")
        assert call[0] in [tool["function"]["name"] for tool in fake.requests[0]["tools"]]
    return answer.calls[0].result.content


def under_mcp(api, mode, call):
    async def run():
        async with Client(ToolServer(api, mode=mode)) as client:
            assert call[0] in [tool.name for tool in (await client.list_tools()).tools]
            return (await client.call_tool(*call)).content[0].text

    return asyncio.run(run())


def under(framework):
    def run(api, mode, call):
        script = Script([call])
        assert framework(api, script, mode=mode).start() == 0
        assert call[0] in script.offers[0]
        return script.results[0]

    return run


INTERFACES = {"agent": under_agent, "mcp": under_mcp}
INTERFACES |= {each.__name__: under(each) for each in (PydanticAI, OpenAIAgents, LangChain)}


@pytest.fixture(params=INTERFACES)
def make_call(request):
    """Makes one call to a tool that the interface lists, and gives the result as data."""
    return lambda api, mode, *call: json.loads(INTERFACES[request.param](api, mode, call))


def three_pages(seen):
    page = int(seen.params.get("page", 1))
    more = {"Link": f"</rows?page={page + 1}>; rel=next"} if page < 3 else {}
    return Reply([{"id": page, "text": "word"}], headers=more)


def data_of(result):
    return result["data"] if isinstance(result, dict) else result


def test_call_tool_selects_from_all_pages(make_call, load, server):
    server.answer = three_pages
    given = {"name": "listRows", "arguments": {}, "select": "[].id", "pages": "all"}
    assert data_of(make_call(load(ROWS), "search", "call_tool", given)) == [1, 2, 3]


@pytest.mark.parametrize("mode", ["all", "search"])
def test_the_calls_that_a_result_suggests_work_as_written(make_call, mode, load, server):
    api, server.answer = load(ROWS), three_pages
    call = ("listRows", {}) if mode == "all" else ("call_tool", {"name": "listRows"})
    first = make_call(api, mode, *call)
    for key, ids in (("next_page", [2]), ("all_pages", [1, 2, 3])):
        rows = data_of(make_call(api, mode, first[key]["tool"], first[key]["arguments"]))
        assert [row["id"] for row in rows] == ids
