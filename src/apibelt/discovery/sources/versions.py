"""One document of a source, and the last good service that was made of it."""

from apibelt.auth.connection import Connection
from apibelt.converters.tools.names import OperationKey
from apibelt.core.concurrency import off_loop
from apibelt.core.errors import Error
from apibelt.core.text import slug
from apibelt.discovery.selection import check_still_apply
from apibelt.discovery.service import Selection, Service
from apibelt.discovery.sources.document import DocumentSource, NotOpenAPI
from apibelt.discovery.sources.fetch import Fetcher
from apibelt.openapi.document import Document


class Member:
    def __init__(
        self, source: DocumentSource, connection: Connection, selection: Selection, fetcher: Fetcher
    ) -> None:
        self.source = source
        self.connection = connection
        self.service: Service | None = None
        self.problem = ""
        self.is_other_file = False
        """Whether the problem is only that this never was an OpenAPI document."""
        self.earlier_names: dict[OperationKey, str] = {}
        self._prefix = f"{connection.name}_" if connection.name else ""
        self._selection = selection
        self._fetcher = fetcher
        self._built_from: int | None = None

    async def refresh(self) -> None:
        """Makes a new version of the service, if its files have changed and are good."""
        shelf, connection = self.source.shelf, self.connection
        if self._built_from is not None:
            await shelf.refresh()
        if self._built_from == shelf.version:
            return
        try:
            document = await self.source.load()
            connection.name = connection.name or slug(document.title).lower()[:40] or "api"
            service = await off_loop(len(document.operations) * 1000, lambda: self._build(document))
            await connection.admit(document, (tool.operation for tool in service.tools.values()))
        except (Error, RecursionError) as error:
            self.problem = self._fetcher.explain(error, self.source.label)
            self.is_other_file = isinstance(error, NotOpenAPI) and self.service is None
        else:
            self._fetcher.hide(connection.secrets | self._selection.rules.secrets)
            self.service, self.problem, self.is_other_file = service, "", False
        self._built_from = shelf.version  # last, so that a cancelled attempt is made again

    def turn_away(self, error: Error) -> None:
        """Undoes a first version. It is tried again at each refresh."""
        self.service, self._built_from = None, -1
        self.problem = self._fetcher.explain(error, self.source.label)

    def _build(self, document: Document) -> Service:
        old, http = self.service, self._fetcher.http
        earlier = old.names if old else self.earlier_names
        service = Service(
            document,
            self.connection,
            http,
            self._selection,
            prefix=self._prefix,
            earlier=earlier,
            is_short=old.is_short if old else None,
        )
        if old:
            _check_whole(service, old)
            check_still_apply(service, old, self._selection)
        return service


def _check_whole(new: Service, old: Service) -> None:
    """A file that was cut short can still parse, but it loses what its operations refer to."""
    if old.all_tools and not new.all_tools and new.document.root.get("paths") != {}:
        raise Error("it has no operations any more")
    working = {(method, tool.path) for tool in old.tools.values() for method in (tool.method, "*")}
    for each in new.document.skipped:
        if (each.method, each.path) in working:
            raise Error(str(each))
    if lost := new.document.references.lost_since(old.document.references):
        raise Error(lost)
