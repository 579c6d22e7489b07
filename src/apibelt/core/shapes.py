"""Finds one's way in JSON data of unknown shape."""

from typing import Any

from apibelt.core.jsontext import JsonObject, as_object

_LIST_KEYS = ("items", "data", "results", "value", "values", "records", "content", "list", "hits")
LINK_KEYS = frozenset({"link", "links", "_links"})
_ASIDE_KEYS = LINK_KEYS | {"errors", "warnings", "included", "meta", "columns", "schemas", "sort"}


def find_items(data: Any, depth: int = 0) -> tuple[str, ...] | None:
    """The path to the list that a response is mainly about."""
    if isinstance(data, list):
        return ()
    fields = as_object(data)
    lists = [key for key, value in fields.items() if type(value) is list and key not in _ASIDE_KEYS]
    if lists:
        return (max(lists, key=lambda key: (key.lower() in _LIST_KEYS, len(fields[key]))),)
    for key, value in fields.items() if depth < 2 and len(fields) < 10 else ():
        if (
            type(value) is dict
            and key not in _ASIDE_KEYS
            and (path := find_items(value, depth + 1))
        ):
            return (key, *path)
    return None


def get_at(data: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        data = as_object(data).get(key)
    return data


def set_at(data: JsonObject, path: tuple[str, ...], value: Any) -> None:
    """Makes the objects on the way as needed, and goes into every item of a list on the way."""
    key, *rest = path
    if not rest:
        data[key] = value
        return
    if not isinstance(data.get(key), dict | list):
        data[key] = {}
    for holder in data[key] if isinstance(data[key], list) else [data[key]]:
        if isinstance(holder, dict):
            set_at(holder, tuple(rest), value)
