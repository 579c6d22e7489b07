"""What a response says about its paging, whatever words it uses and wherever it puts them."""

import re
from collections.abc import Iterable
from typing import Any

from apibelt.core.json import JsonObject, as_object, get_at

_LIST_KEYS = ("items", "data", "results", "value", "values", "records", "content", "list", "hits")
LINK_KEYS = frozenset({"link", "links", "_links"})
_ASIDE_KEYS = LINK_KEYS | {"errors", "warnings", "included", "meta", "columns", "schemas", "sort"}

# These are plain names, best first.
NEXT_KEYS = (
    "nextcursor nextpagetoken nexttoken nextpagecursor nextcontinuationtoken continuationtoken "
    "nextmarker endcursor odatanextlink nextlink nexturl nextpageurl nextpageuri nextpagelink "
    "nextrecordsurl nexthref nextpage nextoffset next continue continuation after scrollid cursor "
    "offset"
).split()
_TOTAL_KEYS = (
    "totalcount total totalitems totalresults totalelements totalsize totalrecords totalentries "
    "odatacount paginationtotalcount wptotal"
).split()
_PAGE_COUNT_KEYS = ("totalpages", "pagecount", "pages", "lastpage", "wptotalpages")
_MORE_KEYS = ("hasmore", "hasnextpage", "hasnext", "more", "istruncated", "moreresults")
_SIGN_KEYS = frozenset((*NEXT_KEYS, *_MORE_KEYS))
_SURE_KEYS = [key for key in NEXT_KEYS if re.fullmatch("next.*(cursor|token|marker)", key)]
_META_KEY = re.compile(r"meta|pag|link|cursor|info|^next$", re.IGNORECASE)
_PAGING_HEADER = re.compile(r"total|next|cursor|continuation|page|more")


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


class Facts:
    """The scalars in the headers and around the list, by plain name."""

    def __init__(self, data: Any, items: tuple[str, ...], headers: dict[str, str]) -> None:
        self.values: JsonObject = {
            plain_name(name.removeprefix("x-")): value
            for name, value in headers.items()
            if _PAGING_HEADER.search(name)
        }
        holders = [as_object(data), as_object(get_at(data, items[:-1])) if items[1:] else {}]
        for holder in holders:
            for key, value in holder.items() if len(holder) < 200 else ():
                if isinstance(value, list):
                    self._read_links(value if key in LINK_KEYS else ())
                elif not isinstance(value, dict):
                    self.values.setdefault(plain_name(key), value)
                elif key == "total":  # Elasticsearch
                    self.values.setdefault(key, value.get("value"))
                elif len(holders) < 12 and is_about_paging(key):
                    link = value.get("href") or value.get("link") or value.get("url")
                    self.values.setdefault(plain_name(key), link or value)
                    holders.append(value)

    @property
    def has_signs(self) -> bool:
        """Whether anything here speaks of a next page."""
        return not _SIGN_KEYS.isdisjoint(self.values) or self.page_size is not None

    @property
    def implies_more(self) -> bool:
        """Whether a next page surely exists, even if no argument is known that fetches it."""
        has_cursor = any(self.values.get(key) for key in _SURE_KEYS)
        seen = (self.page_number or 0) * (self.page_size or 0)
        return bool(self.has_more or has_cursor or 0 < seen < (self.total(0) or 0))

    @property
    def has_more(self) -> bool | None:
        said = next((self.values[key] for key in _MORE_KEYS if key in self.values), None)
        return True if said in (True, "true") else False if said in (False, "false") else None

    @property
    def is_last(self) -> bool:
        """An empty `next` says so as clearly as a flag does."""
        return (
            self.values.get("last") is True
            or self.values.get("islast") is True
            or any(not self.values.get(key, True) for key in NEXT_KEYS if "next" in key)
        )

    @property
    def page_count(self) -> int | None:
        return self._count(_PAGE_COUNT_KEYS)

    @property
    def page_size(self) -> int | None:
        return self._count(("perpage", "pagesize"))

    @property
    def page_number(self) -> int | None:
        """Spring says `number`, beside `totalPages`."""
        names = (
            "page",
            "currentpage",
            "pagenumber",
            "pageindex",
            *["number"] * ("totalpages" in self.values),
        )
        return self._count(names)

    @property
    def is_zero_based(self) -> bool:
        return self.page_number == 0 or {"number", "totalpages"} <= self.values.keys()

    @property
    def offset(self) -> int | None:
        return self._count(("offset", "startindex", "startat", "skip"))

    def total(self, on_this_page: int) -> int | None:
        """`count` can also mean the items on this page."""
        total, count = self._count(_TOTAL_KEYS), self._count(("count",)) or 0
        return count if total is None and count > on_this_page else total

    def _count(self, keys: Iterable[str]) -> int | None:
        counts = (as_count(self.values[key]) for key in keys if key in self.values)
        return next((count for count in counts if count is not None), None)

    def _read_links(self, links: Iterable[Any]) -> None:
        for link in map(as_object, links):
            if link.get("rel", link.get("relation")) == "next":
                self.values["nextlink"] = link.get("href", link.get("url"))


def is_about_paging(key: str) -> bool:
    """Whether an object under this key may tell of other pages."""
    return _META_KEY.search(key) is not None


def is_sign(key: str, value: Any) -> bool:
    """Whether a member points to the next page, and holds no items."""
    if isinstance(value, dict) and is_about_paging(key):
        has_items = any(isinstance(each, list) for each in value.values())
        return not has_items and any(plain_name(name) in _SIGN_KEYS for name in (key, *value))
    return plain_name(key) in _SIGN_KEYS and not isinstance(value, list)


def as_count(value: Any) -> int | None:
    if type(value) is str and value.isascii() and value.isdigit() and len(value) < 19:
        return int(value)
    return value if type(value) is int and value >= 0 else None


def plain_name(name: str) -> str:
    """`next_cursor`, `nextCursor` and `Next-Cursor` are all `nextcursor`."""
    folded = name.lower()
    return folded if folded.isalpha() else re.sub(r"[^a-z]", "", folded)
