"""Recognises paged responses and works out the call for the next page."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, unquote, urljoin, urlsplit

from apibelt.converters.pagination.signals import NEXT_KEYS, Facts, as_count, find_items, plain_name
from apibelt.converters.tools.signature import Signature
from apibelt.core import json
from apibelt.core.json import JsonObject, as_object, get_at, set_at
from apibelt.net.models import linked
from apibelt.openapi.schemas.keywords import convert, types_of

Path = tuple[str, ...]
Place = tuple[Path, JsonObject]
"""Where a paging argument goes, and its schema."""

# By plain name.
_ARGUMENT_ROLES = {
    "page": "page pagenumber pagenum pageno pageindex currentpage current",
    "offset": "offset skip start startindex startat pageoffset from",
    "size": "limit perpage pagesize size count top maxresults pagelimit maxitems take first rows",
    "cursor": "cursor pagetoken nexttoken nextpagetoken continuationtoken continue marker after "
    "startingafter startcursor nextcursor pagecursor pageafter paginationtoken skiptoken afterid "
    "scrollid next endingbefore",
}
_ROLE_OF = {name: role for role, names in _ARGUMENT_ROLES.items() for name in names.split()}
_ZERO_BASED = re.compile(
    r"\b(0|zero)[- ](based|indexed)|(start|begin)\w* (at|from|with) (0|zero)\b|从 ?0 ?开始",
    re.IGNORECASE,
)


@dataclass(slots=True)
class Page:
    total: int | None = None
    count: int = 0
    arguments: JsonObject | None = None
    """For the same tool's call that fetches the next page."""
    url: str | None = None
    """The next page, where no arguments can express it."""
    untried: JsonObject | None = None
    """Arguments for a page that nothing suggests, but that a caller who wants all should try."""
    is_certain: bool = True
    has_more: bool = False
    is_first: bool = False


class Pager:
    def __init__(self, signature: Signature, aliased: Iterable[str], *, is_read: bool) -> None:
        self._signature = signature
        self._aliased = set(map(signature.path_to, aliased))
        sizes = (value for path, value in signature.fixed.items() if _role(path[-1]) == "size")
        self._fixed_size = as_count(next(sizes, None))
        self._places: dict[str, Place] = {}
        for holder, schema in signature.offered.items():
            is_body = holder == "body" and signature.body is not None
            if is_body or plain_name(holder) in ("page", "pagination", "pageable"):
                for choice in self._choices(schema):
                    for name, node in choice.get("properties", {}).items():
                        label = name if is_body or name == "page" else f"page{name}"
                        self._note(label, (holder, name), signature.schemas.read(node))
            if not is_body and "properties" not in schema:
                self._note(signature.parameters[holder].name, (holder,), schema)
        # With no page size beside them, `start` and `from` are times, and a write's `page` data.
        if not (self._fixed_size or self._place("size")):
            self._places = {
                name: place
                for name, place in self._places.items()
                if name not in ("start", "from") and (is_read or _ROLE_OF[name] == "cursor")
            }
        self._positions = [place[0] for name, place in self._places.items() if _is_position(name)]
        self._is_read = is_read

    def read(self, arguments: JsonObject, url: str, headers: dict[str, str], data: Any) -> Page:
        path = find_items(data)
        link = linked(headers["link"], "next") if "link" in headers else None
        if not (self._places or (self._is_read and (link or path is not None))):
            return Page()
        facts = Facts(data, path or (), headers)
        # An empty page may leave out its list, and hold only a cursor.
        if not (link or facts.has_signs or (self._places and path is not None)):
            return Page()
        items = get_at(data, path) if path is not None else []
        page = Page(facts.total(len(items)), len(items))
        page.is_first = not any(get_at(arguments, each) for each in self._positions)
        if link:
            self._follow(page, link, arguments, url)
        elif facts.has_more is not False:
            self._read_signs(page, facts, items, arguments, url)
            if not (page.has_more or facts.is_last or "rel=" in headers.get("link", "")):
                self._count_on(page, facts, arguments)
        if page.arguments == arguments or page.url == url:
            page.arguments, page.url, page.has_more = None, None, False
        return page

    def _note(self, name: str, path: Path, schema: JsonObject) -> None:
        plain = plain_name(name)
        is_number = any({"integer", "number"} & {*types_of(each)} for each in self._choices(schema))
        is_time = "date" in schema.get("format", "") or (
            plain in ("start", "from") and not is_number
        )
        if plain in _ROLE_OF and not is_time:
            self._places[plain] = path, schema

    def _read_signs(
        self, page: Page, facts: Facts, items: list[Any], arguments: JsonObject, url: str
    ) -> None:
        """A link, cursor or number that the response itself gives for the next page."""
        for key in NEXT_KEYS:
            value = facts.values.get(key)
            is_number = as_count(value) is not None
            # A number under `offset` is this page's own; text is a cursor.
            if type(value) not in (str, int) or not value or (key == "offset" and is_number):
                continue
            roles = ("page", "offset") if is_number and key in ("next", "nextpage") else ()
            place = self._place(key, key.removeprefix("next"), *roles, "cursor")
            if _is_link(str(value), has_cursor=place is not None):
                self._follow(page, str(value), arguments, url)
            elif place:
                self._advance(page, arguments, place, value)
            if page.has_more:
                return
        # A walk that was started backwards goes on that way.
        before = self._places.get("endingbefore")
        is_backwards = before is not None and get_at(arguments, before[0]) is not None
        place = before if is_backwards else self._place("startingafter", "after", "afterid")
        edge = as_object(items[0 if is_backwards else -1] if items else None).get("id")
        if facts.has_more and edge is not None and place:
            self._advance(page, arguments, place, edge)

    def _count_on(self, page: Page, facts: Facts, arguments: JsonObject) -> None:
        """Page numbers and offsets, which the response leaves to the caller."""
        size = self._value("size", arguments) or self._fixed_size or facts.page_size
        offset_place, page_place = self._place("offset"), self._place("page")
        if page_place and not (offset_place and get_at(arguments, offset_place[0])):
            place = page_place
            following, has_more = _next_number(
                page, facts, place[1], get_at(arguments, place[0]), size
            )
        elif offset_place:
            place = offset_place
            sent = self._value("offset", arguments) or 0
            is_next = facts.offset == sent + page.count and "startindex" not in facts.values
            following = (sent if facts.offset is None or is_next else facts.offset) + page.count
            seen = following - ("startindex" in facts.values)  # SCIM counts from 1
            has_more = None if page.total is None else seen < page.total
        else:
            page.has_more = facts.implies_more
            return
        has_more = facts.has_more or has_more
        if has_more is None:  # nothing is said, but a full page is seldom the last
            is_full = page.count == size or (page.count >= 10 and page.count % 5 == 0)
            has_more, page.is_certain = is_full and following < 10**8, False
            if page.count and not (has_more or size or following >= 10**8):
                page.untried = self._moved(arguments, place, following)
        if has_more and page.count:
            self._advance(page, arguments, place, following)

    def _follow(self, page: Page, link: str, arguments: JsonObject, url: str) -> None:
        """As arguments where they can say the same: a model can read and repeat those."""
        page.has_more = True
        try:
            page.url = urljoin(url, link)
            old, new = urlsplit(url), urlsplit(page.url)
        except ValueError:
            return
        before, after = (parse_qs(each.query, keep_blank_values=True) for each in (old, new))
        for name in self._signature.credential_names("query"):
            before.pop(name, None)
            after.pop(name, None)
        changed = {name: values for name, values in after.items() if before.get(name) != values}
        dropped = before.keys() - after.keys()
        # Under another path, the position must be seen to lie in the query.
        is_same = unquote(old.path) == unquote(new.path) or any(map(_is_position, changed))
        if not (changed and is_same and all(map(_is_position, dropped))):
            return
        in_query = (
            each for each in self._signature.parameters.items() if each[1].location == "query"
        )
        by_name = {parameter.name: name for name, parameter in in_query}
        gone = {by_name.get(name) for name in dropped}
        following = {name: value for name, value in arguments.items() if name not in gone}
        for name, values in changed.items():
            schema = self._signature.offered.get(by_name.get(name, ""))
            if schema is None or len(values) > 1 or "items" in schema:
                return
            if (by_name[name],) in self._aliased:  # the link holds what the alias has made of it
                return
            following[by_name[name]] = self._typed(values[0], schema)
        page.arguments, page.url = following, None

    def _advance(self, page: Page, arguments: JsonObject, place: Place, value: Any) -> None:
        page.arguments, page.has_more = self._moved(arguments, place, value), True

    def _moved(self, arguments: JsonObject, place: Place, value: Any) -> JsonObject:
        moved: JsonObject = json.copy(arguments)
        set_at(moved, place[0], self._typed(value, place[1]))
        return moved

    def _typed(self, value: Any, schema: JsonObject) -> Any:
        return convert(value, [name for each in self._choices(schema) for name in types_of(each)])

    def _choices(self, schema: JsonObject) -> list[JsonObject]:
        return [schema, *map(self._signature.schemas.read, schema.get("anyOf", ()))]

    def _place(self, *wanted: str) -> Place | None:
        """The argument with the first of these names or roles."""
        for want in wanted:
            by_role = (
                place
                for name, place in self._places.items()
                if _ROLE_OF[name] == want and name != "endingbefore"
            )
            if place := self._places.get(want) or next(by_role, None):
                return place
        return None

    def _value(self, role: str, arguments: JsonObject) -> int | None:
        place = self._place(role)
        given = get_at(arguments, place[0]) if place else None
        return as_count(place[1].get("default") if place and given is None else given)


def _next_number(
    page: Page, facts: Facts, schema: JsonObject, given: Any, size: int | None
) -> tuple[int, bool | None]:
    """The next page's number, and whether there is one, where that can be told."""
    is_said = schema.get("default") == 0 or _ZERO_BASED.search(schema.get("description", ""))
    first = 0 if is_said or facts.is_zero_based else 1
    # `minimum: 0` is a weak sign. Taking it can repeat a page; ignoring it could lose one.
    guess = 0 if schema.get("default", schema.get("minimum")) == 0 else first
    current = next(each for each in (as_count(given), facts.page_number, guess) if each is not None)
    pages_done = max(current + 1 - first, 1)
    if facts.page_count:
        return current + 1, pages_done < facts.page_count
    if page.total is None:
        return current + 1, None
    # Servers cap the size silently, so a short page need not be the last.
    page.is_certain = pages_done == 1 or page.count == size
    is_last_by_size = (pages_done - 1) * (size or page.count) + page.count == page.total
    return current + 1, pages_done * page.count < page.total and not is_last_by_size


def _role(name: str) -> str | None:
    return _ROLE_OF.get(plain_name(name))


def _is_position(name: str) -> bool:
    return _role(name) not in (None, "size")


def _is_link(text: str, *, has_cursor: bool) -> bool:
    """A cursor in base64 may start with a slash too."""
    is_path = text.startswith("/") and ("?" in text or not has_cursor)
    return is_path or text.startswith(("http://", "https://", "?"))
