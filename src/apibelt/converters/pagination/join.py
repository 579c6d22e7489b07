"""Joins pages into what one long page would have been."""

from typing import Any

from apibelt.converters.pagination.signals import LINK_KEYS, find_items, is_about_paging, is_sign
from apibelt.core.json import JsonObject, as_object

_MAX_DEPTH = 8


class Joined:
    """Every list grows, except one that each page merely repeats, such as a table's columns."""

    def __init__(self, first_page: Any) -> None:
        self._main = find_items(first_page)
        self._latest: dict[tuple[str, ...], Any] = {}
        self._signs: dict[tuple[str, ...], set[str]] = {}
        self._is_new = False
        self.has_grown = False
        """Whether the latest page brought anything new."""
        self.data = self._join(None, first_page, ())

    def add(self, page: Any, *, is_new: bool) -> None:
        """`is_new` says that the server itself pointed here, so equal values are no repeat."""
        self.has_grown, self._is_new = False, is_new
        self.data = self._join(self.data, page, ())

    def _join(self, old: Any, new: Any, path: tuple[str, ...]) -> Any:
        if isinstance(old, list) or isinstance(new, list):
            return self._join_lists(old, new, path)
        if isinstance(new, dict) and len(path) < _MAX_DEPTH:
            return self._join_objects(as_object(old), new, path)
        if path or old is None:
            return old if new is None and isinstance(old, dict) else new
        if not (isinstance(old, str) and isinstance(new, str)):
            return old
        heading = old.partition("\n")[0] + "\n"  # as each page of CSV has
        self.has_grown = True
        return old.removesuffix("\n") + "\n" + new.removeprefix(heading)

    def _join_objects(self, old: JsonObject, new: JsonObject, path: tuple[str, ...]) -> JsonObject:
        main = self._main or ()
        if not path or path == main[:-1] or is_about_paging(path[-1]):
            for key in self._signs.get(path, set()) - new.keys():
                old.pop(key, None)  # no stale cursor may stay behind
            self._signs[path] = {key for key in new if is_sign(key, new[key])} - {*main}
        for key, value in new.items():
            self.has_grown |= key not in old and isinstance(value, dict)
            old[key] = (
                value if _is_links(key, value) else self._join(old.get(key), value, (*path, key))
            )
        return old

    def _join_lists(self, old: Any, new: Any, path: tuple[str, ...]) -> list[Any]:
        # In XML, a list of one looks like the item itself.
        items, more = (
            each if isinstance(each, list) else [each] * bool(each) for each in (old, new)
        )
        may_recur = self._is_new and path == self._main and not any(map(as_object, more))
        if more and (may_recur or more != self._latest.get(path)):
            self._latest[path], self.has_grown = more, True
            items += more
        return items


def _is_links(key: str, value: Any) -> bool:
    """Links to other pages, as opposed to items that are links."""
    first = as_object(value[0]) if isinstance(value, list) and value else {"rel": ""}
    return key in LINK_KEYS and not first.keys().isdisjoint(("rel", "relation"))
