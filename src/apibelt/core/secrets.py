"""Keeps secrets out of results, logs and errors."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

MASK = "***"
# Searching for anything shorter would find it in ordinary data, and corrupt that.
MIN_SEARCHED_LENGTH = 8

_END_CHARS = 60
_LONGEST_ESCAPE = 20
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9_-]+")
_ESCAPABLE = re.compile(r"\\+|[^A-Za-z0-9_-]")
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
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
    """Known secrets, however a server that echoes one escapes its characters."""

    __slots__ = ("_known",)

    def __init__(
        self, secrets: Iterable[str] = (), least_length: int = MIN_SEARCHED_LENGTH
    ) -> None:
        self._known = {
            secret: max(_NEVER_ESCAPED.findall(secret), key=len, default="")
            for secret in secrets
            if len(secret) >= least_length
        }
        """Each with its longest part that has one spelling, which is quick to look for."""

    def __or__(self, other: "Secrets") -> "Secrets":
        if other._known.keys() <= self._known.keys():
            return self
        union = Secrets()
        union._known = self._known | other._known
        return union

    def __bool__(self) -> bool:
        return bool(self._known)

    def occur_in(self, data: bytes) -> bool:
        is_likely = any(part.encode() in data for part in self._known.values())
        return is_likely and self.mask_data(data) != data

    def mask(self, text: str) -> str:
        likely = [secret for secret, part in self._known.items() if part in text]
        for secret in sorted(likely, key=len, reverse=True):
            text = text.replace(secret, MASK)
            if len(secret) < len(text) and not _NEVER_ESCAPED.fullmatch(secret):
                text = re.sub(_pattern_for(secret), MASK, text)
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
            return self.mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        return MASK if type(data) is int and str(data) in self._known else data


def _pattern_for(secret: str) -> str:
    """A long one is known by its ends, since a pattern is slow to compile."""
    if (middle := len(secret) - 2 * _END_CHARS) <= 0:
        return _ESCAPABLE.sub(_spellings, secret)
    head, tail = _pattern_for(secret[:_END_CHARS]), _pattern_for(secret[-_END_CHARS:])
    return f"{head}(?s:.{{{middle},{middle * _LONGEST_ESCAPE}}}){tail}"


def _spellings(found: re.Match[str]) -> str:
    """A pattern for one character in a URL, HTML or JSON, also in one of those within another."""
    char = found[0][0]
    code = ord(char)
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in char.encode(errors="replace"))
    in_html = f"&(?:amp;)?(?:#0*{code}|#x0*{code:x}|{_ENTITIES.get(char, f'#{code}')});"
    if char == "\\":  # a whole run of them at once, or matching could take for ever
        return rf"(?<!\\)(?i:\\|{in_url}|{in_html})+"
    in_json = (f"\\u{code:04x}", "\\/" if char == "/" else json.dumps(char)[1:-1])
    escapes = [re.escape(each).replace(r"\\", r"\\{1,3}") for each in in_json if each != char]
    escapes += [in_url, in_html, *[r"\+|%2b"] * (char == " ")]
    return f"(?:(?i:{'|'.join(dict.fromkeys(escapes))})|{re.escape(char)})"
