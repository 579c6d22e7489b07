"""Applies OpenAPI Overlay documents (1.0 and 1.1)."""

from typing import Any

import jsonpath_rfc9535 as jsonpath

from apibelt.core import json
from apibelt.core.errors import Error
from apibelt.core.json import JsonObject, as_object


def apply(root: JsonObject, overlay: object) -> list[str]:
    """Changes `root` in place. Returns the targets that matched nothing."""
    actions = as_object(overlay).get("actions")
    if not isinstance(actions, list):
        raise Error("it is not an Overlay: it has no list of `actions`")
    unmatched = []
    for action in map(as_object, actions):
        nodes = _find(action.get("target"), root)
        if not nodes:
            unmatched.append(action["target"])
        elif action.get("remove") is True:
            _remove(nodes, root)
        elif "update" in action or "copy" in action:
            update = action["update"] if "update" in action else _only(action["copy"], root)
            for node in nodes:
                merged = _merge(node.value, json.copy(update))
                if node.location:
                    _parent(node.location, root)[node.location[-1]] = merged
    return unmatched


def _find(path: object, root: JsonObject) -> list[jsonpath.JSONPathNode]:
    if not isinstance(path, str):
        raise Error("each action needs a JSONPath `target`")
    try:
        return list({node.location: node for node in jsonpath.find(path, root)}.values())
    except jsonpath.JSONPathError as error:
        raise Error(f"the target {path} is not RFC 9535 JSONPath: {error}") from None


def _only(path: object, root: JsonObject) -> Any:
    nodes = _find(path, root)
    if len(nodes) != 1:
        raise Error(f"`copy: {path}` must match one node, and matches {len(nodes)}")
    return json.copy(nodes[0].value)


def _remove(nodes: list[jsonpath.JSONPathNode], root: JsonObject) -> None:
    # Last first, so that no removal shifts or detaches a node still to be removed.
    for location in sorted((node.location for node in nodes), reverse=True):
        if not location:
            raise Error("an action cannot remove the whole document")
        del _parent(location, root)[location[-1]]


def _parent(location: tuple[int | str, ...], root: Any) -> Any:
    for step in location[:-1]:
        root = root[step]
    return root


def _merge(target: Any, update: Any) -> Any:
    if isinstance(target, list):
        target.extend(update if isinstance(update, list) else [update])
    elif isinstance(target, dict) and isinstance(update, dict):
        for key, value in update.items():
            same_kind = type(target.get(key)) is type(value)
            target[key] = _merge(target.get(key), value) if same_kind else value
    elif isinstance(target, dict):
        raise Error("an object can only be updated with an object")
    else:
        return update
    return target
