import json

import pytest

from tests.support.documents import STRING, document, fields, operation

SEARCH_TOOLS = ["search_tools", "describe_tool", "call_tool", "read_result"]


def names(definitions):
    return [each["function"]["name"] for each in definitions]


def many_tools(count, **more):
    return document({f"GET /things{n}": operation(f"thing{n}", **more) for n in range(count)})


def test_auto_lists_all_while_they_fit(load):
    assert len(load(many_tools(127)).tools()) == 128
    assert names(load(many_tools(128)).tools()) == SEARCH_TOOLS
    assert (
        len(load(many_tools(128)).tools("anthropic"))
        == len(load(many_tools(128)).tools(mode="all"))
        == 129
    )
    wide = fields(**{f"field_{n}": STRING for n in range(200)})
    assert names(load(many_tools(30, body=wide)).tools()) == SEARCH_TOOLS


@pytest.mark.parametrize("format", ["openai", "anthropic", "gemini", "bedrock", "mcp", "prompt"])
def test_the_search_tools_are_small_and_do_not_change_with_a_services_tools(format, load):
    few, many = (load(many_tools(count)).tools(format, mode="search") for count in (1, 300))
    assert few == many
    assert len(json.dumps(few)) < 4000


def test_a_query_lists_the_best_matches(load):
    listed = names(load().tools(query="remove a note"))
    assert (listed[0], listed[-1]) == ("deleteNote", "read_result")
