import copy
import json

import pytest

import apibelt
from tests.support.documents import NOTES, STRING, parameter, schema_of

LIST = "$.paths['/notes'].get"


def overlay(*actions):
    return {"overlay": "1.1.0", "actions": list(actions)}


def test_actions_update_append_remove_and_copy(load):
    before = copy.deepcopy(NOTES)
    changes = overlay(
        {"target": LIST, "update": {"summary": "Find notes", "parameters": [parameter("tag")]}},
        {"target": "$.paths.*[?@.operationId == 'deleteNote']", "remove": True},
        {"target": f"{LIST}.parameters[?@.name == 'q']", "remove": True},
        {"target": "$.paths['/notes'].post.parameters", "copy": f"{LIST}.parameters"},
    )
    api = load(NOTES, overlays=[changes])
    descriptions = {tool.name: tool.description for tool in api}
    assert descriptions["listNotes"] == "Find notes" and "deleteNote" not in descriptions
    assert schema_of(api, "listNotes")["properties"] == {"tag": STRING}
    assert "tag" in schema_of(api, "createNote")["properties"]
    assert before == NOTES


@pytest.mark.parametrize("reference", ["item.json", "#/components/pathItems/item"])
def test_a_target_reaches_into_a_path_item_behind_a_reference(reference, load, tmp_path):
    item = {"get": {}, "put": {}, "delete": {}}
    paths = {"/a": {"$ref": reference}, "/b": {"$ref": reference}}
    root = {"openapi": "3.1.0", "paths": paths, "components": {"pathItems": {"item": item}}}
    (tmp_path / "item.json").write_text(json.dumps(item))
    (tmp_path / "api.json").write_text(json.dumps(root))
    targets = ("$.paths['/a'].put", "$.paths.*.delete")
    changes = overlay(*({"target": target, "remove": True} for target in targets))
    api = load(tmp_path / "api.json", overlays=[changes])
    assert [tool.name for tool in api] == ["get_a", "get_b", "put_b"]


def test_overlays_apply_in_order_and_spare_a_yaml_twin(load, tmp_path):
    spec, first = tmp_path / "api.yaml", tmp_path / "first.yaml"
    spec.write_text("openapi: 3.1.0\npaths: {/a: &a {get: {summary: Old}}, /b: *a}")
    first.write_text("actions: [{target: \"$.paths['/a'].get\", update: {summary: First}}]")
    second = overlay({"target": "$..[?@.summary == 'First'].summary", "update": "Second"})
    assert [tool.description for tool in load(spec, overlays=[first, second])] == ["Second", "Old"]


def test_reusable_actions_are_applied(load):
    reusable = {
        "a/b": {"fields": {"remove": True}},
        "say": {"fields": {"update": {"summary": "Hi"}}},
    }
    changes = overlay(
        {"$ref": "#/components/actions/a~1b", "target": "$.paths['/notes/{id}']"},
        {"$ref": "#/components/actions/say", "target": "$.paths['/notes'].*"},
    )
    api = load(NOTES, overlays=changes | {"overlay": "1.2.0", "components": {"actions": reusable}})
    assert {tool.name: tool.description for tool in api} == {"listNotes": "Hi", "createNote": "Hi"}


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ({"overlay": "1.0.0"}, "no list of `actions`"),
        (overlay({"update": {}}), "needs a JSONPath"),
        (overlay({"target": "$[", "remove": True}), "not RFC 9535"),
        (overlay({"target": "$", "remove": True}), "whole document"),
        (overlay({"target": LIST, "update": 1}), "only be updated with an object"),
        (overlay({"target": LIST, "copy": "$.paths.*"}), "must match one node"),
        (overlay() | {"overlay": "1.3.0"}, "version 1.3.0 is not supported"),
        (overlay({"target": LIST, "remvoe": True}), "unknown field `remvoe`. Did you mean remove"),
        (overlay({"target": LIST, "remove": "please"}), "true or false in action 1"),
        (overlay({"target": LIST}), "has no `update`, `copy` or `remove`"),
        (overlay({"target": LIST, "$ref": "#/components/actions/gone"}), "is not an action"),
    ],
)
def test_a_wrong_overlay_is_an_error(wrong, reason, load):
    with pytest.raises(apibelt.Error, match=reason):
        load(NOTES, overlays=[wrong])
