"""Which calls may run, and asking about the rest."""

import json as std_json
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from apibelt.auth.credentials import is_credential_header
from apibelt.core import json
from apibelt.core.concurrency import call_back
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject
from apibelt.core.secrets import MASK, digest
from apibelt.core.text import printable
from apibelt.core.types import Allow, Risk
from apibelt.executor.calls import Endpoint, Job
from apibelt.net.models import with_headers

ALLOWED_RISKS: dict[Allow, tuple[Risk, ...]] = {
    "read": ("read",),
    "write": ("read", "write"),
    "all": ("read", "write", "destructive"),
}

_log = logging.getLogger("apibelt")


@dataclass(frozen=True, slots=True)
class MaskedRequest:
    """The exact request, except that credentials are masked."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None

    def __str__(self) -> str:
        body = f"\n{self.body.decode(errors='replace')}" if self.body else ""
        return f"{self.method} {self.url}{body}"


@dataclass(frozen=True, slots=True)
class PendingCall:
    """A checked call that awaits approval."""

    tool: Any
    """The `Tool`, which also compares equal to its name."""
    arguments: JsonObject
    request: MaskedRequest | None
    """None for a Python function."""
    context: Any = None

    @property
    def fingerprint(self) -> str:
        """What an approval is good for. A reload can send the same arguments elsewhere.

        The body and headers are left out: a multipart boundary or an idempotency key varies.
        """
        route = self.request and (self.request.method, self.request.url)
        arguments = std_json.dumps(self.arguments, sort_keys=True)
        return digest(self.tool.name, self.tool.risk, route, arguments)

    def __str__(self) -> str:
        """What to show the person who decides."""
        what = str(self.request) if self.request else json.dumps(self.arguments)
        rest = f"\n(and {len(what) - 4000:,} more characters)" if len(what) > 4000 else ""
        return printable(f"{self.tool} ({self.tool.risk})\n{what[:4000]}{rest}")


def refusal(endpoint: Endpoint, allow: Allow) -> Refusal:
    risk = endpoint.tool.risk
    needed = "write" if risk == "write" else "all"
    return Refusal(
        f"Nothing was sent: {endpoint.tool.name} is a {risk} operation, and this toolbox has "
        f'allow="{allow}". Tell the user that it needs allow="{needed}" or an approve= function.'
    )


def pending(job: Job, endpoint: Endpoint) -> PendingCall:
    request, mask = job.request, job.secrets.mask
    shown = None
    if request and job.grant:
        schemes = endpoint.tool.operation.document.schemes
        added = {
            name: MASK if is_credential_header(name, schemes) else value
            for name, value in job.grant.headers.items()
        }
        keys = [f"{pair.partition('=')[0]}={MASK}" for pair in job.grant.query.split("&") if pair]
        url = replace(request, secret_query="&".join(keys)).target
        headers = job.secrets.mask_data(with_headers(request.headers, added))
        shown = MaskedRequest(
            request.method, mask(url), headers, job.secrets.mask_data(request.body)
        )
    arguments = job.secrets.mask_data(json.copy(job.arguments))
    return PendingCall(endpoint.tool, arguments, shown, job.caller.context)


async def ask(approve: Callable[[PendingCall], Any], call: PendingCall) -> bool:
    """Only `True` is a yes, so that an approver which returns the typed word "no" means no."""
    try:
        return await call_back(approve, call) is True
    except Exception as error:
        _log.warning("approve raised %s, so %s was declined", type(error).__name__, call.tool)
        return False
