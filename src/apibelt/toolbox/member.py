"""One document of a source, and the last good service that was made of it."""

from apibelt.core.errors import Error
from apibelt.core.prose import slug
from apibelt.core.threads import off_loop
from apibelt.discovery.documents import DocumentSource
from apibelt.executor.access import Access
from apibelt.openapi.document import Document
from apibelt.toolbox.fetching import Fetcher
from apibelt.toolbox.service import Selection, Service


class Member:
    def __init__(
        self, source: DocumentSource, access: Access, selection: Selection, fetcher: Fetcher
    ) -> None:
        self.source = source
        self.access = access
        self.service: Service | None = None
        self.problem = ""
        self.is_current = False
        self._prefix = f"{access.name}_" if access.name else ""
        self._selection = selection
        self._fetcher = fetcher

    async def rebuilt(self, *, may_be_other_file: bool) -> Service | None:
        """A new version of the service, if its files have changed and are good."""
        if self.is_current and not await self.source.shelf.refresh():
            return None
        self.is_current, self.problem = True, ""
        try:
            if may_be_other_file and self.service is None and await self.source.is_other_file():
                return None
            document, access = await self.source.load(), self.access
            access.name = access.name or slug(document.title).lower()[:40] or "api"
            service = await off_loop(len(document.operations) * 1000, lambda: self._build(document))
            await access.admit(document, (tool.operation for tool in service.tools.values()))
        except (Error, RecursionError) as error:
            self.problem = self._fetcher.explain(error, self.source.label)
            return None
        self._fetcher.hide(access.secrets | self._selection.rules.secrets)
        return service

    def _build(self, document: Document) -> Service:
        old = self.service
        service = Service(
            document,
            self.access,
            self._fetcher.http,
            self._selection,
            prefix=self._prefix,
            earlier=old.names if old else None,
        )
        if old:
            _check_whole(service, old)
        return service


def _check_whole(new: Service, old: Service) -> None:
    """A file that was cut short can still parse, but it loses what its operations refer to."""
    if old.all_tools and not new.all_tools:
        raise Error("it has no operations any more")
    working = {(method, tool.path) for tool in old.tools.values() for method in (tool.method, "*")}
    for each in new.document.skipped:
        if (each.method, each.path) in working:
            raise Error(str(each))
    if lost := new.document.references.lost_since(old.document.references):
        raise Error(lost)
