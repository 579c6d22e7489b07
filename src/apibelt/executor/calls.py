"""What the executor works on: an endpoint, a caller, and one call's progress."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from propcache.api import cached_property

from apibelt.auth.connection import Connection
from apibelt.auth.credentials import Credentials
from apibelt.auth.schemes import Grant
from apibelt.converters.tools.signature import Signature
from apibelt.core.json import JsonObject
from apibelt.core.rules import Rate, Rule
from apibelt.core.secrets import Secrets
from apibelt.core.types import Risk, ToolCall
from apibelt.executor.requests.build import Encoder
from apibelt.net.client import Http
from apibelt.net.models import Request, Response
from apibelt.net.urls import origin_of
from apibelt.openapi.document import Operation

if TYPE_CHECKING:
    from apibelt.executor.arguments.validate import Validator

Decision = Literal["allowed", "approved", "declined", "refused", "invalid", "cancelled", "pending"]
Handler = Callable[[JsonObject, "Caller"], Awaitable[Any]]


class Described(Protocol):
    """What the executor needs to know of a tool."""

    @property
    def name(self) -> str: ...
    @property
    def operation(self) -> Operation: ...
    @property
    def rule(self) -> Rule: ...
    @property
    def risk(self) -> Risk: ...
    @property
    def signature(self) -> Signature: ...


class Endpoint:
    """A tool made ready to run. Its parts are built on first use, once."""

    def __init__(
        self,
        tool: Described,
        connection: Connection,
        http: Http,
        handler: Handler | None = None,
        check: Callable[[JsonObject], None] | None = None,
    ) -> None:
        self.tool = tool
        self.connection = connection
        self.handler = handler
        """Set for a Python function, which runs instead of a request."""
        self.check = check
        """Raises `Refusal` for arguments that the user's own pydantic model rejects."""
        self.is_read = tool.risk == "read"
        self.bulk: Endpoint | None = None
        """The endpoint that this one's merge rule names."""
        self.rate = Rate.parse(tool.rule.rate_limit) if tool.rule.rate_limit else None
        self.usual: tuple[Credentials, Grant] | None = None
        """The service's own credentials, where they are the same for every call."""
        self._http = http

    @cached_property
    def validator(self) -> "Validator":
        from apibelt.executor.arguments.validate import Validator

        return Validator(self.tool.signature, self.tool.rule.aliases)

    @cached_property
    def base_url(self) -> str:
        return self.connection.base_for(self.tool.operation)

    @cached_property
    def origin(self) -> str:
        return origin_of(self.base_url)

    @cached_property
    def encoder(self) -> Encoder:
        tool = self.tool
        return Encoder(tool.operation, tool.signature, self.base_url, self._http.stock_headers)


@dataclass(slots=True)
class Caller:
    """On whose behalf calls run. `auth` and `headers` are by service name."""

    auth: Mapping[str, Any] = field(default_factory=dict, repr=False)
    headers: Mapping[str, dict[str, str]] = field(default_factory=dict, repr=False)
    context: Any = None
    approve: Callable[[Any], Any] | None = None


@dataclass(slots=True, eq=False)
class Job:
    """One call on its way. It ends with an `error`, a `response`, or a function's `value`."""

    call: ToolCall
    caller: Caller
    endpoint: Endpoint | None
    next_url: str | None = None
    """A next-page link, to fetch instead of the URL that the arguments give."""
    given: JsonObject | None = None
    """The model's arguments, mended if they could be."""
    arguments: JsonObject = field(default_factory=dict)
    """What is sent: with aliases, defaults and fixed values applied."""
    request: Request | None = None
    """Without credentials."""
    credentials: Credentials | None = None
    grant: Grant | None = None
    secrets: Secrets = field(default_factory=Secrets)
    decision: Decision = "invalid"
    wrong_arguments: list[str] | None = None
    error: str | None = None
    response: Response | None = None
    value: Any = None
    cache: Literal["hit", "revalidated", "miss", "shared", "merged"] | None = None
    age: float | None = None
    retries: int = 0
    must_be_own: bool = False
    """Only the caller's own credential may be used."""
    is_in_doubt: bool = False
    """A write has left, and nothing has told what became of it."""
    deadline: float = 0
    record_id: str = ""
    is_recorded: bool = False
    started: float = field(default_factory=time.monotonic)

    @property
    def size(self) -> int:
        return len(self.response.body) if self.response else 0

    @property
    def is_error(self) -> bool:
        return self.response.is_error if self.response else self.error is not None
