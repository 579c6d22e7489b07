import copy
import json

import jsonschema
import pytest

from apibelt.converters import formats
from apibelt.core.errors import Error
from tests.support.documents import define
from tests.support.provider_rules import violations

TEXT = {"type": "string"}
NODE = {"$ref": "#/$defs/Node"}


def obj(required=(), **fields):
    return {"type": "object", "properties": fields} | ({"required": required} if required else {})


def nested(levels):
    return obj(["a"], a=nested(levels - 1)) if levels else TEXT


def declared(format, parameters, strict=True):
    return formats.named(format).definition(define(parameters), strict=strict)


SEARCH = obj(
    ["q"],
    q={"type": "string", "minLength": 1, "examples": ["cats"], "pattern": r"\bcat"},
    limit={"type": "integer", "exclusiveMinimum": 0, "maximum": 50, "default": 10},
    order={"enum": ["asc", "desc"]},
    color={"type": ["string", "null"], "enum": ["red", None]},
    site={"type": "string", "format": "uri", "description": "Where to look."},
    tags={"type": "array", "items": TEXT, "uniqueItems": True, "minItems": 2},
    body=obj(["id"], id={"anyOf": [TEXT, {"type": "integer"}]}, note=TEXT),
)
TREE = obj(["body"], body={**NODE, "description": "The root."}) | {
    "$defs": {"Node": obj(["children"], children={"type": "array", "items": NODE}, twin=NODE)}
}
NEVER_STRICT = {
    "map": {"type": "object", "additionalProperties": TEXT},
    "open object": {"type": "object"},
    "fields and a map": obj(a=TEXT) | {"additionalProperties": TEXT},
    "untyped": {},
    "untyped items": {"type": "array", "items": {}},
    "unlisted required": obj(["b"], a=TEXT),
    "branches beside fields": obj(a=TEXT) | {"anyOf": [obj(b=TEXT), obj(c=TEXT)]},
    "branch wider than its parent": {**TEXT, "anyOf": [TEXT, {"type": "integer"}]},
    "negation": {**TEXT, "not": {"enum": ["x"]}},
    "enum of lists": {"enum": [[1], [2]]},
    "too large once rewritten": obj(**{f"field{n:03}": obj(a=TEXT) for n in range(200)}),
}
SAMPLES = [obj(), SEARCH, TREE, nested(40), *(obj(body=each) for each in NEVER_STRICT.values())]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("format", formats.NAMES)
def test_every_format_keeps_its_providers_rules_and_leaves_its_input_alone(format, strict):
    definitions = [define(copy.deepcopy(each), f"tool{n}") for n, each in enumerate(SAMPLES)]
    tools = formats.named(format).tools(iter(definitions), strict=strict)
    assert violations(format, tools, strict=strict) == []
    assert [each.parameters for each in definitions] == SAMPLES
    assert all(f'"tool{n}' in json.dumps(tools) for n in range(len(SAMPLES)))


def test_an_unknown_format_lists_the_known_ones():
    with pytest.raises(Error, match=r"Did you mean anthropic\?.*gemini-interactions"):
        formats.named("antropic")


def test_openai_strict_lets_null_stand_for_an_optional_argument():
    tool = declared("openai-responses", SEARCH)
    check = jsonschema.Draft202012Validator(tool["parameters"]).is_valid
    nothing = dict.fromkeys(SEARCH["properties"])
    assert tool["strict"] is True
    assert check({**nothing, "q": "cat"})
    assert check({**nothing, "q": "cat", "order": "asc", "body": {"id": 1, "note": None}})
    assert not check(nothing)
    assert not check({**nothing, "q": "cat", "limit": 51})
    assert not check({**nothing, "q": "cat", "body": {"id": None, "note": None}})


def test_a_refused_keyword_is_described_instead():
    fields = declared("anthropic", SEARCH)["input_schema"]["properties"]
    assert fields["limit"] == {
        "type": "integer",
        "default": 10,
        "description": "(exclusiveMinimum: 0, maximum: 50)",
    }
    assert fields["color"]["anyOf"] == [{**TEXT, "enum": ["red"]}, {"type": "null", "enum": [None]}]
    fields = declared("gemini", SEARCH)["parameters_json_schema"]["properties"]
    assert fields["site"] == {**TEXT, "description": "Where to look. (format: uri)"}
    assert fields["q"]["description"] == "(example: cats)"


@pytest.mark.parametrize("format", ["openai", "openai-responses", "anthropic", "bedrock"])
@pytest.mark.parametrize("case", NEVER_STRICT)
def test_a_tool_that_strict_mode_would_change_stays_as_it_is(format, case):
    parameters = obj(["body"], body=NEVER_STRICT[case])
    assert declared(format, parameters) == declared(format, parameters, strict=False)


@pytest.mark.parametrize(
    "field", [{"type": ["string", "null"]}, {"anyOf": [TEXT, {"type": "null"}]}, NODE]
)
def test_an_optional_nullable_body_field_is_never_forced(field):
    definitions = {"$defs": {"Node": obj(["a"], a=NODE) | {"type": ["object", "null"]}}}
    assert not declared("openai-responses", obj(body=obj(due=field)) | definitions)["strict"]
    assert declared("openai-responses", obj(body=obj(["due"], due=field)) | definitions)["strict"]


def test_openai_strict_has_limits_on_depth_and_enums():
    assert declared("openai-responses", nested(9))["strict"]
    assert not declared("openai-responses", nested(10))["strict"]
    numbers = {"type": "integer", "enum": list(range(1000))}
    assert declared("openai-responses", obj(["a"], a=numbers))["strict"]
    assert not declared("openai-responses", obj(a=numbers))["strict"]


def test_recursion_is_strict_for_openai_only():
    assert declared("openai-responses", TREE)["strict"]
    assert "strict" not in declared("anthropic", TREE)


def test_claudes_budget_goes_to_the_first_tools_that_fit():
    def strict_flags(schemas):
        tools = formats.named("anthropic").tools(map(define, schemas), strict=True)
        return ["strict" in tool for tool in tools]

    assert strict_flags([obj(["a"], a=TEXT)] * 22) == [True] * 20 + [False] * 2
    ten_optional = obj(**dict.fromkeys("abcdefghij", TEXT))
    assert strict_flags([ten_optional] * 3 + [obj(a=TEXT)]) == [True, True, False, True]
    unions = {name: {"type": ["string", "null"]} for name in "abcdefghi"}
    nine_unions = obj(list(unions), **unions)
    assert strict_flags([nine_unions] * 2) == [True, False]


def test_gemini_keeps_recursion_only_behind_an_optional_property():
    schema = declared("gemini", TREE)["parameters_json_schema"]
    fields = schema["$defs"]["Node"]["properties"]
    assert schema["properties"]["body"] == fields["twin"] == NODE
    assert fields["children"]["items"] == {"type": "object", "description": "($ref: #/$defs/Node)"}


def test_gemini_drops_what_it_has_no_room_to_describe():
    fields = {f"f{n:03}": {**TEXT, "format": "date"} for n in range(330)}
    schema = declared("gemini", obj(**fields))["parameters_json_schema"]
    assert schema["properties"] == dict.fromkeys(fields, TEXT)


def test_a_property_named_like_a_keyword_is_left_alone():
    parameters = obj(["format", "not"], format=TEXT, examples=TEXT, **{"not": TEXT})
    assert declared("gemini", parameters)["parameters_json_schema"] == parameters
    assert declared("anthropic", parameters)["strict"]


@pytest.mark.parametrize(
    ("risk", "hints"),
    [("read", [True, False, True]), ("write", [False] * 3), ("destructive", [False, True, False])],
)
def test_mcp_annotations_follow_the_risk(risk, hints):
    annotations = formats.named("mcp").definition(define(obj(), risk=risk))["annotations"]
    assert [annotations[f"{n}Hint"] for n in ("readOnly", "destructive", "idempotent")] == hints


@pytest.mark.parametrize(
    ("pattern", "is_kept"),
    [(r"^\d{4}-\w{1,64}$", True), ("^a{1,2048}$", False), ("^a{500}$", False), ("a{100,}", False)],
)
def test_claude_is_only_told_of_a_pattern_with_a_large_count(pattern, is_kept):
    tool = declared("anthropic", obj(["a"], a=TEXT | {"pattern": pattern}))
    kept, told = {"pattern": pattern}, {"description": f"(pattern: {pattern})"}
    assert tool["strict"]
    assert tool["input_schema"]["properties"]["a"] == TEXT | (kept if is_kept else told)


@pytest.mark.parametrize("format", ["openai", "anthropic", "gemini-interactions"])
def test_changing_a_definition_does_not_change_the_next_one(format, load):
    api = load()
    first = api.tools(format, strict=True)
    expected = copy.deepcopy(first)
    for tool in first:
        tool = tool.get("function", tool)
        (tool.get("parameters") or tool["input_schema"])["properties"].clear()
    assert api.tools(format, strict=True) == expected


def test_a_function_is_not_strict_where_null_would_replace_its_default(load):
    api = load()

    @api.register
    def keep(days: int | None = 30):
        """Keeps notes for so many days, or for ever."""

    assert "strict" not in api.tool("keep").definition(strict=True)["function"]
    assert api.tool("keep").definition("anthropic", strict=True)["strict"]
