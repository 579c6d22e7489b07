"""Fetches one source's documents, with only the credentials that are meant for them."""

import time

from apibelt.core.messages import Request, Response, basic_token, login_of, origin_of, with_headers
from apibelt.core.prose import printable
from apibelt.core.secrets import Secrets, secrets_in_query
from apibelt.discovery.shelf import Shelf, Unreadable
from apibelt.executor.access import Access
from apibelt.executor.credentials import checked_headers, secrets_of
from apibelt.executor.pipeline import Executor
from apibelt.net.http import Http


class Fetcher:
    def __init__(self, url: str, source_headers: object, http: Http, executor: Executor) -> None:
        self.http = http
        self._origin = origin_of(url)
        self._headers = checked_headers(source_headers)
        self._executor = executor
        if login := login_of(url):
            basic = {"Authorization": f"Basic {basic_token(':'.join(login))}"}
            self._headers = with_headers(basic, self._headers)
        self.hide(Secrets(secrets_of(login, self._headers, {}) + secrets_in_query(url)))

    def shelf(self, access: Access | None) -> Shelf:
        return Shelf(lambda request: self._fetch(request, access))

    def hide(self, secrets: Secrets) -> None:
        self._executor.authorizer.secrets |= secrets

    def explain(self, error: Exception, label: str) -> str:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        message = f"Cannot load {label}: {cause}"
        message += "" if cause.endswith((".", "?")) or "\n" in cause else "."
        if isinstance(error, Unreadable) and error.status in (401, 403):
            message += "\nPass source_headers=, or auth= with a base_url on the same origin."
        return printable(self._executor.authorizer.secrets.mask(message))

    async def _fetch(self, request: Request, access: Access | None) -> Response:
        deadline = time.monotonic() + self._executor.settings.timeout
        origin = origin_of(request.url)
        request.headers = self.http.stock_headers | request.headers
        is_home, is_api = (
            origin == self._origin,
            access and origin == origin_of(access.base_url or ""),
        )
        if is_home and self._headers:
            request.headers, is_api = with_headers(request.headers, self._headers), False
        if is_home or is_api:
            return await self._executor.authorizer.fetch(
                access if is_api else None, request, deadline
            )
        request.anonymous = True
        return await self.http.send(request, deadline)
