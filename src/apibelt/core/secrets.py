"""Keeps secrets out of results, logs and errors."""

import hashlib
import html
import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus

MASK = "***"
# Searching for anything shorter would find it in ordinary data, and corrupt that.
MIN_SEARCHED_LENGTH = 8

_SECRET_NAME = re.compile(
    r"pass(word|wd|phrase|code)|secret|credential|authorization|cookie|signature|jwt"
    r"|(api|app|access|private|subscription|license|functions|master|admin)[-_ ]?key"
    r"|(?<!page)(?<!page_)(?<!next)(?<!next_)token$|session([-_]?id)?$|(^|[-_])(auth|pwd|pin|otp)$"
    r"|^x-(?!idempotency|project|partition|routing|cache|tenant).*key$|auth[-_]?key"
    r"|^sid$|sessid",
    re.IGNORECASE,
)


def is_secret_name(name: str) -> bool:
    """Whether a header or field of this name usually holds a secret."""
    return _SECRET_NAME.search(name) is not None


def is_secret_pair(name: str, value: str) -> bool:
    """For a parameter or cookie that the user set. Under these vague names only a long one is."""
    is_vague = re.search(r"^(key|appid|sig|code|ak)$|sess|auth|token", name, re.IGNORECASE)
    return is_secret_name(name) or bool(is_vague and len(value) >= 12)


def secrets_in_query(url: str) -> list[str]:
    return [
        value for name, value in parse_qsl(url.partition("?")[2]) if is_secret_pair(name, value)
    ]


def digest(*parts: object) -> str:
    """A stable name for values that must not be shown, such as a credential."""
    return hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=16).hexdigest()


class Secrets:
    """Known secrets, in each spelling that a server might echo."""

    __slots__ = ("_spellings",)

    def __init__(
        self, secrets: Iterable[str] = (), least_length: int = MIN_SEARCHED_LENGTH
    ) -> None:
        self._spellings = frozenset(
            spelling
            for secret in secrets
            if len(secret) >= least_length
            for spelling in _spellings(secret)
        )

    def __or__(self, other: "Secrets") -> "Secrets":
        if other._spellings <= self._spellings:
            return self
        union = Secrets()
        union._spellings = self._spellings | other._spellings
        return union

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def occur_in(self, data: bytes) -> bool:
        return any(spelling.encode() in data for spelling in self._spellings)

    def mask(self, text: str) -> str:
        found = [spelling for spelling in self._spellings if spelling in text]
        for spelling in sorted(found, key=len, reverse=True):
            text = text.replace(spelling, MASK)
        return text

    def mask_data(self, data: Any) -> Any:
        """A copy of parsed data with the secrets masked, which leaves it well-formed."""
        if isinstance(data, str):
            return self.mask(data)
        if isinstance(data, dict):
            return {self.mask(key): self.mask_data(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.mask_data(item) for item in data]
        if isinstance(data, bytes):
            for spelling in sorted(self._spellings, key=len, reverse=True):
                data = data.replace(spelling.encode(), MASK.encode())
        return MASK if type(data) is int and str(data) in self._spellings else data


def _spellings(secret: str) -> set[str]:
    if secret.isascii() and secret.replace("-", "").replace("_", "").isalnum():
        return {secret}
    escaped = {json.dumps(secret, ensure_ascii=flag)[1:-1] for flag in (True, False)}
    encoded = {quote(secret, safe=""), quote(secret), quote_plus(secret), html.escape(secret)}
    return {secret, *escaped, *encoded, *(text.replace("/", "\\/") for text in escaped)}
