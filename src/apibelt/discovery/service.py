"""One version of one service: its tools, ready to be listed and run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from apibelt.auth.connection import Connection
from apibelt.converters.tools.input_schema import ParameterWriter
from apibelt.converters.tools.names import OperationKey, key_of, name_tools
from apibelt.converters.tools.tool import Tool
from apibelt.core.errors import Error
from apibelt.core.json import JsonObject
from apibelt.core.rules import NO_RULE, Rules, matches
from apibelt.net.client import Http
from apibelt.openapi.document import Document
from apibelt.openapi.model import Skipped
from apibelt.options import ServiceOptions, as_sequence

# More than most providers take in one request, so a full list is a matter of size.
TERSE_FROM_TOOLS = 128

Filter = list[str] | Callable[[Tool], bool]


@dataclass(frozen=True)
class Selection:
    """Which of a document's operations are offered, and under what rules."""

    rules: Rules = field(default_factory=lambda: Rules(None))
    include: Filter | None = None
    exclude: Filter | None = None

    @classmethod
    def of(cls, options: ServiceOptions) -> "Selection":
        filters = (_checked(name, options.get(name)) for name in ("include", "exclude"))
        return cls(Rules(options.get("rules")), *filters)

    @property
    def patterns(self) -> list[str]:
        filters = (each for each in (self.include, self.exclude) if isinstance(each, list))
        return [*self.rules.settings, *(pattern for each in filters for pattern in each)]


class Service:
    def __init__(
        self,
        document: Document,
        connection: Connection,
        http: Http,
        selection: Selection,
        *,
        prefix: str = "",
        earlier: dict[OperationKey, str] | None = None,
        is_short: bool | None = None,
    ) -> None:
        self.document = document
        self.connection = connection
        self.is_local = False
        """Whether its tools run in this process, and send no request."""
        self.function: Callable[[JsonObject], Awaitable[Any]] | None = None
        """Runs in place of a request, for a registered Python function."""
        self.check: Callable[[JsonObject], None] | None = None
        """Raises `Refusal` for arguments that a registered tool's own model rejects."""
        self.stock_headers = http.stock_headers
        self.prefix = prefix
        self.built: dict[object, Any] = {}
        """What the executor has made for these tools, such as their validators."""
        writer = ParameterWriter(document.schemas)
        headers = frozenset(name.lower() for name in [*connection.headers, *http.client_headers])
        names = name_tools(document.operations, prefix, earlier or {})
        self.all_tools = [
            Tool(name, connection.name, operation, NO_RULE, writer, headers)
            for name, operation in zip(names, document.operations, strict=True)
        ]
        """Before `include` and `exclude`."""
        rules, include, exclude = selection.rules, selection.include, selection.exclude
        if rules.settings:
            for tool in self.all_tools:
                tool.rule = rules.for_tool(self.labels(tool))
        self.tools = {
            tool.name: tool
            for tool in self.all_tools
            if (include is None or self._selects(include, tool))
            and not (exclude and self._selects(exclude, tool))
        }
        self.is_short = len(self.tools) > TERSE_FROM_TOOLS if is_short is None else is_short
        """Settled by a service's first version, so that a reload never rewrites every tool."""
        for tool in self.tools.values():
            tool.is_short = self.is_short

    @property
    def name(self) -> str:
        return self.connection.name

    @property
    def names(self) -> dict[OperationKey, str]:
        return {key_of(tool.operation): tool.name for tool in self.all_tools}

    @cached_property
    def skipped(self) -> list[Skipped]:
        known = [
            Skipped(each.method, each.path, each.reason, self.name)
            for each in self.document.skipped
        ]
        broken = (tool for tool in self.tools.values() if tool.problem)
        return known + [Skipped(tool.method, tool.path, tool.problem, self.name) for tool in broken]

    def rename(self, name: str) -> None:
        """Only before the service is in a snapshot."""
        self.connection.name = name
        for tool in self.all_tools:
            tool.service = name

    def labels(self, tool: Tool) -> list[str]:
        """What a pattern can match."""
        operation = tool.operation
        short_name = tool.name.removeprefix(self.prefix)
        return [tool.name, short_name, operation.id, f"{tool.method} {tool.path}", *operation.tags]

    def bulk_tool(self, name: str) -> Tool | None:
        """It may be excluded, so that the model sees only the simple tool."""
        named = (tool for tool in self.all_tools if name in self.labels(tool)[:4])
        return next((tool for tool in named if not tool.problem and tool.risk == "read"), None)

    def _selects(self, selector: Filter, tool: Tool) -> bool:
        if isinstance(selector, list):
            return matches(selector, self.labels(tool))
        try:
            return bool(selector(tool))
        except Exception as error:
            raise Error(f"include or exclude raised {error!r} for {tool.name}") from error


def _checked(option: str, given: Any) -> Filter | None:
    if given is None or callable(given):
        function: Filter | None = given
        return function
    patterns = as_sequence(given)
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise Error(f"{option} must be a pattern, a list of patterns or a function.")
    return patterns
