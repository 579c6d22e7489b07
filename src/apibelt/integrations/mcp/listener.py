"""Decides who may reach the HTTP server, and which of a caller's headers are credentials."""

import hmac
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address

from mcp.server.transport_security import TransportSecuritySettings

from apibelt.core.errors import Error, Refusal

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")


@dataclass(frozen=True, kw_only=True)
class Listener:
    """Where the HTTP server listens, and on what terms."""

    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = field(default=None, repr=False)
    """The access token that clients must send as `Authorization: Bearer`."""
    allowed_hosts: Sequence[str] = ()
    allowed_origins: Sequence[str] = ()
    auth_from: Mapping[str, str] = field(default_factory=dict)
    """By service, the header that holds the caller's credential for it."""
    stateless: bool = False
    """Keeps no session for handshake-era clients, so that any replica can serve them."""

    def __post_init__(self) -> None:
        if self.token is not None and not self.token.strip():
            raise Error("The token is empty. Is its environment variable set?")
        if not (self.token or _is_loopback(self.host)):
            raise Error(
                f"Listening on {self.host or 'every address'} needs a token: "
                "set APIBELT_TOKEN, or pass --token."
            )
        if self.token and "authorization" in map(str.lower, self.auth_from.values()):
            raise Error(
                "Authorization carries this server's own token, which never goes upstream. "
                "Take the caller's credential from another header."
            )

    @property
    def name(self) -> str:
        """The host as a URL spells it."""
        return f"[{self.host}]" if ":" in self.host else self.host

    def security(self, port: int) -> TransportSecuritySettings:
        own = (*_LOOPBACK_NAMES, self.name)
        hosts = (*own, *self.allowed_hosts)
        origins = (origin.removesuffix("/") for origin in self.allowed_origins)
        return TransportSecuritySettings(
            allowed_hosts=[*hosts, *(f"{host}:*" for host in hosts)],
            allowed_origins=[*origins, *(f"http://{host}:{port}" for host in own)],
        )

    def admits(self, headers: Mapping[bytes, bytes]) -> bool:
        if not self.token:
            return True
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        is_right = hmac.compare_digest(given.strip(), self.token.strip().encode())
        return is_right and scheme.lower() == b"bearer"

    def credentials(self, headers: Mapping[bytes, bytes]) -> dict[str, str]:
        """The caller's credentials, by service."""
        found = {}
        for service, name in self.auth_from.items():
            text = headers.get(name.lower().encode(), b"").decode("latin-1").strip()
            if self.token and self.token.strip() in text:
                raise Refusal(f"{name} holds this server's own token, which never goes upstream.")
            if text:  # The scheme is dropped, since the document says which one the API wants.
                found[service] = text[7:] if text.lower().startswith("bearer ") else text
        return found


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
