"""Recognises paged responses and works out the call for the next page."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, unquote, urljoin, urlsplit

from apibelt.converters.results.page_facts import NEXT_KEYS, Facts, as_count, plain_name
from apibelt.core import jsontext
from apibelt.core.jsontext import JsonObject, as_object
from apibelt.core.links import linked
from apibelt.core.shapes import find_items, get_at, set_at
from apibelt.openapi.keywords import convert, types_of
from apibelt.openapi.signature import Signature

Path = tuple[str, ...]
Place = tuple[Path, JsonObject]
"""Where a paging argument goes, and its schema."""

# By plain name.
_ARGUMENT_ROLES = {
    "page": "page pagenumber pagenum pageno pageindex currentpage current",
    "offset": "offset skip start startindex startat pageoffset",
    "size": "limit perpage pagesize size count top maxresults pagelimit maxitems take first rows",
    "cursor": "cursor pagetoken nexttoken nextpagetoken continuationtoken continue marker after "
    "startingafter startcursor nextcursor pagecursor pageafter paginationtoken skiptoken afterid "
    "scrollid next",
}
_ROLE_OF = {name: role for role, names in _ARGUMENT_ROLES.items() for name in names.split()}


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
        self._places: dict[str, Place] = {}
        for holder, schema in signature.offered.items():
            is_body = holder == "body" and signature.body is not None
            if is_body or plain_name(holder) in ("page", "pagination"):
                for choice in self._choices(schema):
                    for name, node in choice.get("properties", {}).items():
                        label = name if is_body else f"page{name}"
                        self._note(label, (holder, name), signature.schemas.read(node))
            if not is_body and "properties" not in schema:
                self._note(signature.parameters[holder].name, (holder,), schema)

    @property
    def has_arguments(self) -> bool:
        return bool(self._places)

    def read(self, arguments: JsonObject, url: str, headers: dict[str, str], data: Any) -> Page:
        path = find_items(data)
        link = linked(headers["link"], "next") if "link" in headers else None
        if path is None and not link:
            return Page()
        facts = Facts(data, path or (), headers)
        if not (link or facts.has_signs or self._places):
            return Page()
        items = get_at(data, path) if path is not None else []
        page = Page(path, facts.total(len(items)), len(items))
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
        if plain_name(name) in _ROLE_OF and "date" not in schema.get("format", ""):
            self._places[plain_name(name)] = path, schema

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
        last_id = facts.values.get("lastid") or as_object(items[-1] if items else None).get("id")
        place = self._place("startingafter", "after", "afterid")
        if facts.has_more and last_id is not None and place:
            self._advance(page, arguments, place, last_id)

    def _count_on(self, page: Page, facts: Facts, arguments: JsonObject) -> None:
        """Page numbers and offsets, which the response leaves to the caller."""
        count, total, has_more = page.count, page.total, facts.has_more
        size = self._value("size", arguments) or facts.page_size
        offset_place, page_place = self._place("offset"), self._place("page")
        if page_place and not (offset_place and get_at(arguments, offset_place[0])):
            first = 0 if page_place[1].get("default", page_place[1].get("minimum")) == 0 else 1
            current = self._value("page", arguments)
            place, following = page_place, (first if current is None else current) + 1
            done = following - first
            if facts.page_count:
                has_more = done < facts.page_count
            elif total is not None:
                # Servers cap the size silently, so a short page need not be the last.
                has_more = done * count < total != (done - 1) * (size or count) + count
                page.is_certain = done == 1 or count == size
        elif offset_place:
            place, following = offset_place, (self._value("offset", arguments) or 0) + count
            has_more = has_more or (None if total is None else following < total)
        else:
            page.has_more = bool(has_more)
            return
        if has_more is None:  # nothing is said, but a full page is seldom the last
            has_more, page.is_certain = count == size or (count >= 10 and count % 5 == 0), False
        if has_more and count:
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
        is_paging = all(plain_name(name) in _ROLE_OF for name in changed)
        if not changed or not (is_paging or unquote(old.path) == unquote(new.path)):
            return
        following = jsontext.copy(arguments)
        for name, values in changed.items():
            schema = self._signature.offered.get(by_name.get(name, ""))
            if schema is None or len(values) > 1 or "items" in schema:
                return
            following[by_name[name]] = self._typed(values[0], schema)
        for name in before.keys() - after.keys():
            if _ROLE_OF.get(plain_name(name)) in ("page", "offset", "cursor"):
                following.pop(by_name.get(name), None)
        page.arguments, page.url = following, None

    def _advance(self, page: Page, arguments: JsonObject, place: Place, value: Any) -> None:
        page.arguments, page.has_more = jsontext.copy(arguments), True
        set_at(page.arguments, place[0], self._typed(value, place[1]))

    def _typed(self, value: Any, schema: JsonObject) -> Any:
        return convert(value, [name for each in self._choices(schema) for name in types_of(each)])

    def _choices(self, schema: JsonObject) -> list[JsonObject]:
        return [schema, *map(self._signature.schemas.read, schema.get("anyOf", ()))]

    def _place(self, *wanted: str) -> Place | None:
        """The argument with the first of these names or roles."""
        for want in wanted:
            by_role = (place for name, place in self._places.items() if _ROLE_OF[name] == want)
            if place := self._places.get(want) or next(by_role, None):
                return place
        return None

    def _value(self, role: str, arguments: JsonObject) -> int | None:
        place = self._place(role)
        given = get_at(arguments, place[0]) if place else None
        return as_count(place[1].get("default") if place and given is None else given)


def _is_link(text: str, *, has_cursor: bool) -> bool:
    """A cursor in base64 may start with a slash too."""
    is_path = text.startswith("/") and ("?" in text or not has_cursor)
    return is_path or text.startswith(("http://", "https://", "?"))
