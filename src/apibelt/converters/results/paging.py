"""Recognises paged responses and works out the call for the next page."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, unquote, urljoin, urlsplit

from apibelt.core import jsontext
from apibelt.core.jsontext import JsonObject, as_object
from apibelt.core.links import linked
from apibelt.core.shapes import find_items, get_at, set_at
from apibelt.openapi.keywords import convert, types_of
from apibelt.openapi.signature import Signature

Path = tuple[str, ...]

# All names are compared in lower case, without separators.
_ARGUMENT_ROLES = {
    "page": "page pagenumber pagenum pageno pageindex currentpage current",
    "offset": "offset skip start startindex startat pageoffset",
    "size": "limit perpage pagesize size count top maxresults pagelimit maxitems take first rows",
    "cursor": "cursor pagetoken nexttoken nextpagetoken continuationtoken continue marker after "
    "startingafter startcursor nextcursor pagecursor pageafter paginationtoken skiptoken afterid "
    "scrollid next",
}
_ROLE_OF = {name: role for role, names in _ARGUMENT_ROLES.items() for name in names.split()}
_NEXT_KEYS = (
    "nextcursor nextpagetoken nexttoken nextpagecursor nextcontinuationtoken continuationtoken "
    "nextmarker endcursor odatanextlink nextlink nexturl nextpageurl nextpageuri nextpagelink "
    "nextrecordsurl nexthref nextpage nextoffset next continue continuation after scrollid cursor"
).split()
_TOTAL_KEYS = (
    "totalcount total totalitems totalresults totalelements totalsize totalrecords totalentries "
    "odatacount paginationtotalcount wptotal count"
).split()
_PAGE_COUNT_KEYS = ("totalpages", "pagecount", "pages", "lastpage", "wptotalpages")
_MORE_KEYS = ("hasmore", "hasnextpage", "hasnext", "more", "istruncated", "moreresults")
_META_KEYS = re.compile(r"meta|pag|link|cursor|info|^next$", re.IGNORECASE)
_PAGING_HEADER = re.compile(r"total|next|cursor|continuation|page|more")


@dataclass(slots=True)
class Page:
    items: Path | None = None
    """Where the list lies in the data."""
    total: int | None = None
    count: int = 0
    arguments: JsonObject | None = None
    """For the same tool's call that fetches the next page."""
    url: str | None = None
    """The next page, where no arguments can express it."""
    is_certain: bool = True
    has_more: bool = False


class Pager:
    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        self._places: dict[str, tuple[Path, JsonObject]] = {}
        """Paging arguments by plain name: where each goes, and its schema."""
        body = signature.offered.get("body", {}) if signature.body else {}
        holders = [(("body",), body)] + [
            ((name,), schema) for name, schema in signature.offered.items()
        ]
        for start, schema in holders:
            if start == ("body",) or _plain(start[0]) in ("page", "pagination"):
                for choice in (schema, *map(signature.schemas.read, schema.get("anyOf", ()))):
                    for name, node in choice.get("properties", {}).items():
                        plain = _plain(name) if start == ("body",) else f"page{_plain(name)}"
                        if plain in _ROLE_OF:
                            self._places[plain] = (*start, name), signature.schemas.read(node)
        for name, parameter in signature.parameters.items():
            schema = signature.offered.get(name, {"properties": {}})
            if _plain(parameter.name) in _ROLE_OF and "properties" not in schema:
                self._places[_plain(parameter.name)] = (name,), schema

    @property
    def has_arguments(self) -> bool:
        return bool(self._places)

    def read(self, arguments: JsonObject, url: str, headers: dict[str, str], data: Any) -> Page:
        path = find_items(data)
        link = linked(headers["link"], "next") if "link" in headers else None
        if path is None and not link:
            return Page()
        items = get_at(data, path) if path is not None else []
        facts = _facts(data, path or (), headers)
        totals = (_count(facts.get(key)) for key in _TOTAL_KEYS)
        page = Page(path, next((total for total in totals if total is not None), None), len(items))
        if page.total is not None and page.total <= len(items) and "count" in facts:
            page.total = None if page.total == _count(facts["count"]) else page.total
        more = next((facts[key] for key in _MORE_KEYS if key in facts), None)
        if link:
            self._follow(page, link, arguments, url)
        elif more not in (False, "false"):
            self._read_signs(page, facts, items, arguments, url)
            if not (page.has_more or "rel=" in headers.get("link", "") or _says_last(facts)):
                self._count_on(page, facts, len(items), arguments, more in (True, "true"))
        if page.arguments == arguments or page.url == url:
            page.arguments, page.url, page.has_more = None, None, False
        if not (page.has_more or self._places):
            page.total = None  # more likely a sum of money than a count
        return page

    def _read_signs(
        self, page: Page, facts: JsonObject, items: list[Any], arguments: JsonObject, url: str
    ) -> None:
        """A link, cursor or number that the response itself gives for the next page."""
        for key in (*_NEXT_KEYS, "offset"):
            value = facts.get(key)
            if (
                type(value) not in (str, int)
                or not value
                or (key == "offset" and _count(value) is not None)
            ):
                continue
            roles = ("page", "offset") if _count(value) and key in ("next", "nextpage") else ()
            place = self._place(key, key.removeprefix("next"), *roles, "cursor")
            text = str(value)
            if text.startswith(("http://", "https://", "?")) or (
                text[0] == "/" and ("?" in text or not place)
            ):
                return self._follow(page, text, arguments, url)
            if place:
                return self._advance(page, arguments, place, value)
        last_id = facts.get("lastid") or as_object(items[-1] if items else None).get("id")
        place = (
            self._places.get("startingafter")
            or self._places.get("after")
            or self._places.get("afterid")
        )
        if facts.get("hasmore") is True and last_id is not None and place:
            self._advance(page, arguments, place, last_id)
        return None

    def _count_on(
        self, page: Page, facts: JsonObject, count: int, arguments: JsonObject, more: bool
    ) -> None:
        """Page numbers and offsets, which the response leaves to the caller."""
        size = self._value("size", arguments) or _count(facts.get("perpage", facts.get("pagesize")))
        offset_place, page_place = self._place("offset"), self._place("page")
        is_round = count >= 10 and count % 5 == 0
        place, following, certain = None, 0, more or page.total is not None
        if page_place and not (offset_place and get_at(arguments, offset_place[0])):
            schema = page_place[1]
            first = 0 if schema.get("default", schema.get("minimum")) == 0 else 1
            current = self._value("page", arguments)
            following = (first if current is None else current) + 1
            place, done = page_place, following - first
            pages = next(filter(None, (_count(facts.get(key)) for key in _PAGE_COUNT_KEYS)), None)
            if pages:
                more, certain = done < pages, True
            elif page.total is not None:
                more = done * count < page.total != (done - 1) * (size or count) + count
                certain = done == 1 or count == size
        elif offset_place:
            place, following = offset_place, (self._value("offset", arguments) or 0) + count
            more = more or (page.total is not None and following < page.total)
        else:
            page.has_more = more
        if (
            place
            and count
            and (more or (not certain and page.total is None and (count == size or is_round)))
        ):
            self._advance(page, arguments, place, following)
            page.is_certain = certain

    def _follow(self, page: Page, link: str, arguments: JsonObject, url: str) -> None:
        """As arguments where they can say the same: a model can read and repeat those."""
        page.has_more = True
        try:
            page.url = urljoin(url, link)
            old, new = urlsplit(url), urlsplit(page.url)
        except ValueError:
            return
        before, after = (parse_qs(each.query, keep_blank_values=True) for each in (old, new))
        changed = {name: values for name, values in after.items() if before.get(name) != values}
        by_name = {
            each.name: name
            for name, each in self._signature.parameters.items()
            if each.location == "query"
        }
        changed = {
            name: values
            for name, values in changed.items()
            if name not in self._signature.credential_names
        }
        is_paging = all(_plain(name) in _ROLE_OF for name in changed)
        if not changed or not (is_paging or unquote(old.path) == unquote(new.path)):
            return
        following = jsontext.copy(arguments)
        for name, values in changed.items():
            schema = self._signature.offered.get(by_name.get(name, ""))
            if schema is None or len(values) > 1 or "items" in schema:
                return
            following[by_name[name]] = self._typed(values[0], schema)
        for name in before.keys() - after.keys():
            if _ROLE_OF.get(_plain(name)) in ("page", "offset", "cursor"):
                following.pop(by_name.get(name), None)
        page.arguments, page.url = following, None

    def _advance(
        self, page: Page, arguments: JsonObject, place: tuple[Path, JsonObject], value: Any
    ) -> None:
        page.arguments, page.has_more = jsontext.copy(arguments), True
        set_at(page.arguments, place[0], self._typed(value, place[1]))

    def _typed(self, value: Any, schema: JsonObject) -> Any:
        choices = (schema, *map(self._signature.schemas.read, schema.get("anyOf", ())))
        return convert(value, [name for choice in choices for name in types_of(choice)])

    def _place(self, *wanted: str) -> tuple[Path, JsonObject] | None:
        """The argument with the first of these names or roles."""
        for want in wanted:
            for name, place in sorted(self._places.items(), key=lambda each: each[0] != want):
                is_date = "date" in place[1].get("format", "")
                if want in (name, _ROLE_OF[name]) and not is_date:
                    return place
        return None

    def _value(self, role: str, arguments: JsonObject) -> int | None:
        place = self._place(role)
        given = get_at(arguments, place[0]) if place else None
        return _count(place[1].get("default") if place and given is None else given)


def _facts(data: Any, items: Path, headers: dict[str, str]) -> JsonObject:
    """The scalars that lie around the list, by plain name."""
    facts: JsonObject = {
        _plain(name.removeprefix("x-")): value
        for name, value in headers.items()
        if _PAGING_HEADER.search(name)
    }
    holders = [as_object(data), as_object(get_at(data, items[:-1])) if len(items) > 1 else {}]
    for holder in holders:
        for key, value in holder.items():
            if isinstance(value, dict) and len(holders) < 12 and _META_KEYS.search(key):
                facts.setdefault(
                    _plain(key), value.get("href") or value.get("link") or value.get("url") or value
                )
                holders.append(value)
            elif isinstance(value, list) and key in ("link", "links", "_links"):
                for link in map(as_object, value):
                    if link.get("rel", link.get("relation")) == "next":
                        facts["nextlink"] = link.get("href", link.get("url"))
            elif not isinstance(value, dict | list):
                facts.setdefault(_plain(key), value)
    return facts


def _says_last(facts: JsonObject) -> bool:
    return (
        facts.get("last") is True
        or facts.get("islast") is True
        or any(
            key in facts and not facts[key]
            for key in _NEXT_KEYS
            if key.startswith(("next", "odata"))
        )
    )


def _count(value: Any) -> int | None:
    if type(value) is str and value.isascii() and value.isdigit() and len(value) < 19:
        return int(value)
    return value if type(value) is int and value >= 0 else None


def _plain(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())
