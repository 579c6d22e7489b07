"""With search_tools and describe_tool, a model learns enough to make its call in few characters."""

import json

import pytest

from tests.support.documents import (
    INTEGER,
    NOTES,
    STRING,
    contents,
    document,
    fields,
    operation,
    parameter,
    ref,
    reply,
)


def search(api, query, **more):
    return api.call("search_tools", {"query": query, **more}).content


def description(api):
    return api.tools(mode="search")[0]["function"]["description"]


def returning(schema):
    return {"200": {"description": "OK", "content": {"application/json": {"schema": schema}}}}


def service(title, noun):
    return document({f"GET /{noun}": operation(f"list_{noun}")}) | {"info": {"title": title}}


def test_a_model_finds_describes_and_calls_a_tool(load, server):
    api = load(name="n")
    (found,) = contents(api.run(reply(("search_tools", {"query": "get a note", "limit": 1}))))
    name, arguments, ids = found.splitlines()[:3]
    assert name == "n_getNote: Get note (GET /notes/{id}). (read)"
    assert (arguments, ids) == (" arguments: {id}", " ids: id from n_listNotes")
    assert arguments in api.call("describe_tool", {"name": "n_getNote"}).content
    assert "Did you mean n_getNote" in api.call("describe_tool", {"name": "getNote"}).content
    api.run(reply(("call_tool", {"name": "n_getNote", "arguments": {"id": "7"}})))
    assert server.last.path == "/notes/7"


def test_a_hit_keeps_required_rules_and_describe_tool_has_the_rest(load):
    wide = {f"field_{n}": STRING | {"description": f"Must be {n} letters."} for n in range(99)}
    body = fields("text", **wide, text=STRING | {"description": "Must be hex."})
    api = load(document({"POST /a/{id}": operation("addBook", parameter("id", "path"), body=body)}))
    found = search(api, "add book")
    assert "{id, body?: {text (Must be hex), field_0? (…), " in found
    assert "field_98" not in found and ", …}}" in found and "describe_tool" in found
    assert (
        "field_98? (Must be 98 letters)" in api.call("describe_tool", {"name": "addBook"}).content
    )


def test_hits_show_what_select_needs_and_name_a_result_that_was_shown(load):
    links = {f"link_{n}_url": STRING for n in range(60)}
    book = fields(**links, title=STRING, author=fields(**links, id=INTEGER, name=STRING))
    operations = {
        "GET /books": operation("books", responses=returning({"items": ref("Book")})),
        "GET /books/{id}": operation("book", responses=returning(ref("Book"))),
    }
    api = load(document(operations, components={"schemas": {"Book": book}}))
    found = search(api, "books")
    assert " returns: [Book{title, author: {name, id: int, " in found
    assert " returns: Book\n" in found
    assert all(name in api.call("describe_tool", {"name": "book"}).content for name in links)


@pytest.mark.parametrize("limit", [1, 6, 25])
def test_a_search_result_has_a_fixed_size(limit, load):
    wide = fields(**{f"field_{n}": {"enum": ["长" * 200] * 9} for n in range(300)})
    more = {"summary": "Add a thing " * 50, "body": wide, "responses": returning(wide)}
    routes = {f"POST /{'a' * 500}/{n}": operation(f"{'x' * 60}{n}", **more) for n in range(30)}
    found = search(load(document(routes)), "add thing", limit=limit)
    assert len(found) <= 2500
    assert " arguments: " in found and " returns: " in found
    assert (" more\n" in found) == (limit == 25)


def test_the_services_are_named_and_can_be_searched_apart(load, server):
    api = load(service("Apache Airflow", "runs"), name="jobs")
    api.add(service("CI API", "runs"), name="ci", base_url=server.url)
    assert api.describe_services() == "Services: jobs (Apache Airflow), ci."
    assert description(api).endswith(api.describe_services())
    assert search(api, " ") == "jobs (Apache Airflow): runs\nci: runs"
    assert "jobs_list_runs" in search(api, "runs") and "ci_list_runs" in search(api, "runs")
    assert "jobs_list_runs" not in search(api, "runs", service="CI")
    assert "no service named 'job'. Did you mean jobs" in search(api, "runs", service="job")
    assert search(api, "zebra").endswith("Try these words: runs")


def test_many_services_keep_the_definition_small_and_are_all_listed(load, server):
    api, names = load(), [f"service_number_{n}" for n in range(150)]
    for name in names:
        api.add(NOTES, name=name, base_url=server.url)
    assert len(api.describe_services()) <= 300 and api.describe_services().endswith(" more.")
    assert len(json.dumps(api.tools(mode="search")[:2], separators=(",", ":"))) < 1100
    assert search(api, "").removesuffix(".").split(", ")[1:] == names
