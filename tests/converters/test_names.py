"""Names of tools and arguments, descriptions, and risk levels."""

import itertools

import pytest

from tests.support.documents import STRING, document, operation, parameter, schema_of


def only_tool(load, route, name="", **more):
    return next(iter(load(document({route: operation(name, **more)}))))


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("get-Pet_2", "get-Pet_2"),
        ("repos/get content", "repos_get_content"),
        ("créer", "creer"),
        ("", "get_pets_by_id"),
        ("获取", "get_pets_by_id"),
        ("2fa.check", "get_2fa_check"),
        ("read_result", "read_result_api"),
    ],
)
def test_tool_name(written, name, load):
    assert only_tool(load, "GET /pets/{id}", written).name == name


def test_long_names_keep_whole_words_and_stay_apart(load):
    names = [f"replaceFlowControl{middle}{'PriorityLevel' * 4}Status" for middle in ("One", "Two")]
    first, second = (t.name for t in load(document({f"GET /{n}": operation(n) for n in names})))
    assert first != second
    assert first[:-6] == "replaceFlowControl_LevelPriorityLevelPriorityLevelStatus_"


def test_clashes_are_settled_alike_in_any_order(load):
    routes = {"GET /a": "x", "PUT /a": "x", "GET /b": "x", "GET /c": "x_put", "GET /d": "x.put"}
    outcomes = set()
    for order in itertools.islice(itertools.permutations(routes), 0, None, 7):
        api = load(document({route: operation(routes[route]) for route in order}))
        outcomes.add(frozenset((f"{tool.method} {tool.path}", tool.name) for tool in api))
    (names,) = map(dict, outcomes)
    assert len(set(names.values())) == len(routes)
    assert names["GET /c"] == "x_put"


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        (["filter[status]", "$top"], ["filter_status", "top"]),
        (["Sent<", "Sent>", "Sent"], ["Sent_lt", "Sent_gt", "Sent"]),
        (["id", "body"], ["id_query", "body_query"]),
    ],
)
def test_arguments_are_renamed_and_sent_as_declared(written, arguments, load, server):
    post = operation("post", parameter("id", "path"), *map(parameter, written), body=STRING)
    api = load(document({"POST /{id}": post}), allow="all")
    in_path, *in_query, body = schema_of(api, "post")["properties"]
    assert (in_query, body) == (arguments, "body")
    api.call("post", {in_path: "1"} | dict(zip(arguments, written, strict=True)))
    assert server.last.query == list(zip(written, written, strict=True))


@pytest.mark.parametrize(
    ("said", "description"),
    [
        ({"summary": "List pets", "description": "List pets by age."}, "List pets by age."),
        (
            {"summary": "Pets", "description": "<p>See **all** [pets](/x).</p>"},
            "Pets. See all pets.",
        ),
        ({"description": "This endpoint allows you to feed a pet."}, "Feed a pet."),
        ({"description": "Feeds a pet. " * 50}, "Feeds a pet. " * 29 + "Feeds a pet."),
        ({"summary": "Feed", "deprecated": True}, "Feed (Deprecated.)"),
        ({}, "Get pets (GET /v1/pets/{id})."),
    ],
)
def test_description(said, description, load):
    assert only_tool(load, "GET /v1/pets/{id}", **said).description == description


@pytest.mark.parametrize(
    ("route", "name", "risk"),
    [
        ("GET /refunds", "listRefunds", "read"),
        ("GET /a", "transferStatus", "read"),
        ("GET /a", "Transfer_ListByAccount", "read"),
        ("GET /a", "updateHistory", "read"),
        ("GET /a", "createUser", "write"),
        ("GET /a", "users.delete", "destructive"),
        ("GET /a", "deleteHistory", "destructive"),
        ("GET /users/{id}/remove", "", "destructive"),
        ("POST /search", "search", "write"),
        ("POST /a", "addPaymentMethod", "write"),
        ("POST /refunds", "create", "destructive"),
        ("POST /a", "删除订单", "destructive"),
        ("DELETE /a", "getSomething", "destructive"),
    ],
)
def test_risk(route, name, risk, load):
    assert only_tool(load, route, name).risk == risk
