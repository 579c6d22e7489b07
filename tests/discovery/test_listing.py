import json

import pytest

from tests.support.documents import STRING, contents, document, fields, operation, parameter, reply

SEARCH_TOOLS = ["search_tools", "describe_tool", "call_tool", "read_result"]


def names(definitions):
    return [each["function"]["name"] for each in definitions]


def catalogue(count, **more):
    return document({f"GET /things{n}": operation(f"thing{n}", **more) for n in range(count)})


def test_auto_lists_all_while_they_fit(load):
    assert len(load(catalogue(127)).tools()) == 128
    assert names(load(catalogue(128)).tools()) == SEARCH_TOOLS
    assert (
        len(load(catalogue(128)).tools("anthropic"))
        == len(load(catalogue(128)).tools(mode="all"))
        == 129
    )
    wide = fields(**{f"field_{n}": STRING for n in range(200)})
    assert names(load(catalogue(30, body=wide)).tools()) == SEARCH_TOOLS


@pytest.mark.parametrize("format", ["openai", "anthropic", "gemini", "bedrock", "mcp", "prompt"])
def test_the_search_tools_are_small_and_do_not_change_with_services(format, load):
    api = load()
    before = api.tools(format, mode="search")
    api.add(catalogue(300))
    assert api.tools(format, mode="search") == before
    assert len(json.dumps(before)) < 4000


def test_a_query_lists_the_best_matches(load):
    listed = names(load().tools(query="remove a note"))
    assert (listed[0], listed[-1]) == ("deleteNote", "read_result")


def test_a_model_finds_describes_and_calls_a_tool(load, server):
    api = load(name="n")
    (found,) = contents(api.run(reply(("search_tools", {"query": "get a note", "limit": 1}))))
    (hit,) = json.loads(found)["tools"]
    assert (hit["name"], hit["parameters"]["required"]) == ("n_getNote", ["id"])
    assert hit["get_ids_from"] == {"id": "n_listNotes"}
    described = api.call("describe_tool", {"name": "n_getNote"}).data
    assert described["parameters"] == hit["parameters"]
    assert "Did you mean n_getNote" in api.call("describe_tool", {"name": "getNote"}).content
    api.run(reply(("call_tool", {"name": hit["name"], "arguments": {"id": "7"}})))
    assert server.last.path == "/notes/7"


def test_a_large_schema_is_sketched_in_a_hit(load):
    body = fields("title", title=STRING, **{f"field_{n}": STRING for n in range(99)})
    api = load(document({"POST /a/{id}": operation("addBook", parameter("id", "path"), body=body)}))
    sketch = api.call("search_tools", {"query": "add book"}).data["tools"][0]["parameters_in_brief"]
    assert (sketch["id"], sketch["body?"]["title"], sketch["body?"]["field_0?"]) == ("string",) * 3
