"""A model sees whatever explains a tool or a field, wherever the document put it."""

import json

import pytest

from apibelt.core.text import shorten
from tests.support.documents import INTEGER, STRING, document, fields, operation, ref, schema_of

CODES = {"type": "integer", "enum": [0, 1]}


@pytest.fixture
def shown(load):
    def field(schema, **schemas):
        post = operation("post", body=fields(due_at=schema))
        api = load(document({"POST /": post}, components={"schemas": schemas}))
        return schema_of(api, "post")["properties"]["body"]["properties"]["due_at"]

    return field


@pytest.mark.parametrize(
    ("schema", "description"),
    [
        (STRING | {"title": "Last day to pay"}, "Last day to pay"),
        (STRING | {"title": "Deadline"}, "Deadline"),
        (STRING | {"title": "截止"}, "截止"),
        (STRING | {"title": "Due At"}, None),
        (fields(a=STRING) | {"title": "payment_terms"}, None),
        (STRING | {"title": "Deadline", "description": "In UTC."}, "In UTC."),
        (STRING | {"title": "Last day to pay", "description": "UTC."}, "Last day to pay. UTC."),
        (STRING | {"title": "Delay (days)", "description": "At most 9"}, "Delay (days): At most 9"),
        (STRING | {"title": "截止", "description": "本地时间"}, "截止: 本地时间"),
        (STRING | {"title": "Due date", "description": "The date, in UTC."}, "The date, in UTC."),
    ],
)
def test_a_title_is_shown_where_it_says_something(schema, description, shown):
    assert shown(schema).get("description") == description


@pytest.mark.parametrize(
    "schema",
    [
        CODES | {"x-enumNames": ["Draft", "Sent"]},
        CODES | {"x-enum-varnames": ["Draft", "Sent"]},
        CODES | {"x-enum-descriptions": ["Draft.", "Sent."]},
        CODES | {"enumDescriptions": ["Draft", "Sent"]},
        CODES | {"x-enumDescriptions": {"1": "Sent", "0": "Draft"}},
        CODES
        | {
            "x-ms-enum": {"values": [{"value": 1, "name": "Sent"}, {"value": "0", "name": "Draft"}]}
        },
        INTEGER | {"oneOf": [{"const": 0, "title": "Draft"}, {"const": 1, "title": "Sent"}]},
        INTEGER | {"anyOf": [{"enum": [0], "title": "Draft"}, {"const": 1, "description": "Sent"}]},
    ],
)
def test_enum_labels_are_shown(schema, shown):
    labelled = CODES | {"description": "0: Draft, 1: Sent"}
    assert shown(schema) == shown(ref("State"), State=schema) == labelled
    assert shown({"type": "array", "items": schema})["items"] == labelled


def test_labels_that_only_spell_their_values_are_left_out(shown):
    state = STRING | {"enum": ["open", "on_hold"]}
    assert shown(state | {"x-enum-varnames": ["StateOpen", "OnHold"]}) == state
    assert shown(state | {"x-ms-enum": {"name": "State", "modelAsString": True}}) == state


@pytest.mark.parametrize("is_mapped", [True, False])
@pytest.mark.parametrize("use", [ref("Base"), ref("Van"), {"oneOf": [ref("Van"), STRING]}])
def test_the_value_that_names_a_subtype_is_shown(use, is_mapped, shown):
    discriminator, van = {"propertyName": "kind"}, {"allOf": [ref("Car"), fields(load=INTEGER)]}
    if is_mapped:
        discriminator["mapping"] = {"light-van": "Van"}
    else:
        van = {"allOf": [ref("Base")], "x-ms-discriminator-value": "light-van"}
    base = fields("kind", kind=STRING) | {"discriminator": discriminator}
    assert "light-van" in json.dumps(shown(use, Base=base, Car={"allOf": [ref("Base")]}, Van=van))


def test_a_base64_string_also_takes_a_file(shown):
    text, file = shown(STRING | {"description": "Must be base64 encoded."})["anyOf"]
    assert text["type"] == "string" and "handle" in file["properties"]


def test_booleans_are_read_as_people_write_them(shown):
    flag = {"type": "boolean", "default": "no", "required": "yes", "nullable": "on"}
    count = INTEGER | {"minimum": 0, "exclusiveMinimum": "yes", "readOnly": "no"}
    schema = fields(flag=flag, count=count, id=STRING | {"readOnly": "Yes"})
    assert shown(schema | {"additionalProperties": "no"}) == fields(
        "flag",
        flag={"type": ["boolean", "null"], "default": False},
        count=INTEGER | {"exclusiveMinimum": 0},
    ) | {"additionalProperties": False}


@pytest.mark.parametrize("name", ["查询库存", "получитьЗаказ", "list注文"])
@pytest.mark.parametrize("more", [{}, {"summary": "Reads the stock"}])
def test_an_operation_id_that_no_name_can_hold_is_in_the_description(name, more, load):
    (tool,) = load(document({"GET /a": operation(name, **more)}))
    assert name in tool.description


@pytest.mark.parametrize("short", ["e.g.", "i.e.", "etc.", "vs.", "approx.", "U.S.", "max."])
def test_an_abbreviation_ends_no_sentence(short):
    text = f"Reads one file. It may fail, {short} when the file is binary and text was asked for."
    assert shorten(text, 60) == "Reads one file."
