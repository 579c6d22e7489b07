"""Joins pages into what one long page would have been."""

from typing import Any

from apibelt.core.shapes import LINK_KEYS


class Joined:
    """Every list grows, except one that each page merely repeats, such as a table's columns."""

    def __init__(self, first_page: Any) -> None:
        self._latest: dict[tuple[str, ...], list[Any]] = {}
        self.has_grown = False
        """Whether the latest page brought anything new."""
        self.data = self._join(None, first_page, ())

    def add(self, page: Any) -> None:
        self.has_grown = False
        self.data = self._join(self.data, page, ())

    def _join(self, old: Any, new: Any, path: tuple[str, ...]) -> Any:
        if isinstance(new, dict) and len(path) < 3:
            old = old if isinstance(old, dict) else {}
            # Scalars come from the latest page alone, so that no stale cursor stays behind.
            kept = {key: value for key, value in old.items() if _holds_items(key, value)}
            return kept | {
                key: value if key in LINK_KEYS else self._join(old.get(key), value, (*path, key))
                for key, value in new.items()
            }
        if not isinstance(new, list):
            is_missing = isinstance(old, list) or (old and not path)
            return old if is_missing else new
        items = old if isinstance(old, list) else []
        if new and new != self._latest.get(path):
            items += new
            self._latest[path], self.has_grown = new, True
        return items


def _holds_items(key: str, value: Any) -> bool:
    if isinstance(value, dict):
        return key not in LINK_KEYS and any(isinstance(each, list) for each in value.values())
    return isinstance(value, list) and key not in LINK_KEYS
