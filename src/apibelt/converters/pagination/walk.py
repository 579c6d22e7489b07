"""Goes through a list page by page, and judges at the end whether every row came once."""

from dataclasses import replace
from typing import Any

from apibelt.converters.pagination.join import Joined
from apibelt.converters.pagination.next_page import Page, Pager
from apibelt.converters.pagination.signals import find_items, rows_at
from apibelt.core.json import JsonObject
from apibelt.net.models import Response

# A filtered scan can give empty pages for a while, as long as the server says that there is more.
_MAX_FRUITLESS_PAGES = 10
# No API's page size is smaller than this, so a shorter first page is the complete list.
_SMALLEST_PAGE = 5


class Walk:
    """The pages of one list that have been fetched so far. The caller does the fetching."""

    def __init__(self, pager: Pager, data: Any, page: Page) -> None:
        self.joined = Joined(data, page.path)
        self.page = page
        """The latest page, which holds the call for the next one."""
        self.pages = 1
        self._pager = pager
        self._skipped = None if page.seen is None else page.seen - page.count
        self._total = page.total
        self._hint = " If pages count from 0, start at page 0." * page.may_be_page_0
        self._fruitless = 0
        self._has_shrunk = self._is_stuck = False

    @property
    def can_go_on(self) -> bool:
        has_call = bool(self.page.untried or self.page.arguments or self.page.url)
        return has_call and self._fruitless < _MAX_FRUITLESS_PAGES

    def add(self, arguments: JsonObject, response: Response, data: Any) -> None:
        before, joined = self.page, self.joined
        if not joined.count and (path := find_items(data)) is not None:
            joined.path = path
        if joined.repeats(data) and not self._may_recur(arguments, response, data):
            self._add_repeat(arguments, response, data)
            return
        # What a server answers past the last page can have any shape.
        is_wanted = rows_at(data, joined.path) or (before.has_more and before.is_certain)
        has_grown = is_wanted and joined.add(data)
        self._fruitless = 0 if has_grown else self._fruitless + 1
        self.pages += 1
        self.page = page = self._read(arguments, response, data, before.count)
        if page.total is not None and page.total > page.count:
            self._has_shrunk |= page.total < (self._total or 0)
        self._total = max(self._total or 0, page.total or 0) or None

    def is_past_the_end(self, status: int | None) -> bool:
        """Whether this error for the next page only says that there is no such page."""
        if not self.page.has_more:
            return status in (400, 404, 416, 422)
        return status in (404, 416) and not self.page.is_certain

    def end(self) -> None:
        self.page = Page(is_counted=self.page.is_counted)

    def as_one_page(self) -> Page:
        count = self.joined.count
        total = self._total if count <= (self._total or 0) else None
        return replace(self.page, count=count, total=total)

    def problem(self) -> str:
        """Why rows may be missing or repeated, other than pages that can still be fetched."""
        page, seen, total = self.page, self._seen, self._total
        has_moved = self._has_shrunk or (
            self.joined.has_overlap and (total is None or seen != total)
        )
        if self.joined.has_doubles or (has_moved and page.is_counted):
            return (
                "The list changed or overlapped between pages, so rows may be missing or repeated."
            )
        if self.joined.has_left_out:
            return "A later page could not be joined to the first."
        if self.can_go_on:
            return ""
        if self._is_stuck:
            return "The API repeated a page, so any later rows could not be reached."
        if seen is not None and seen < (total or 0):
            return f"The pages ended after {seen:,} of {total:,} rows.{self._hint}"
        if page.has_more or (self.joined.data and not page.is_certain):
            return "There may be more rows, but they could not be reached."
        return ""

    @property
    def _seen(self) -> int | None:
        is_known = self._skipped is not None and self.joined.path is not None
        return (self._skipped or 0) + self.joined.count if is_known else None

    def _read(self, arguments: JsonObject, response: Response, data: Any, size: int) -> Page:
        walked = replace(self.page, seen=self._seen, path=self.joined.path, count=size)
        return self._pager.read(arguments, response.url, response.headers, data, walked)

    def _may_recur(self, arguments: JsonObject, response: Response, data: Any) -> bool:
        """Two pages of readings can be equal, if the server points from one to the other."""
        if self.page.is_counted or not self.joined.has_equal_rows:
            return False
        return self._read(arguments, response, data, 0).untried is None

    def _add_repeat(self, arguments: JsonObject, response: Response, data: Any) -> None:
        page, is_first = self.page, self.pages == 1
        # Page 1 repeats the first page if the API does not count from 0, so the walk goes on.
        if page.is_counted and is_first and not self._fruitless:
            self.page, self._fruitless = self._read(arguments, response, data, 0), 1
            return
        # Some servers answer with their last page to any number past it.
        self._is_stuck = page.has_more or (is_first and page.count >= _SMALLEST_PAGE)
        self.end()
