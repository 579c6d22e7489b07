"""Reads a call's arguments, which may be JSON text, as one object."""

import json as std_json
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec

from apibelt.core import json
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject
from apibelt.core.text import clip
from apibelt.openapi.schemas.keywords import depth_of

MAX_ARGUMENT_BYTES = 50_000_000
MAX_ARGUMENT_NESTING = 100
TOO_DEEP = "Nothing was sent: the arguments are nested too deeply."

_MAX_DIGITS = 400


def parse_arguments(given: object) -> JsonObject:
    """A private copy of the arguments."""
    return read_arguments(json_text(given), may_repeat=isinstance(given, str))


def json_text(given: object) -> bytes:
    """The arguments as JSON text, which tells how much work it is to read them."""
    try:
        if isinstance(given, str):
            text = (given.strip() or "{}").encode()
        else:
            given = dict(given) if isinstance(given, Mapping) else given
            text = json.encode(given)
            if b"null" in text:  # msgspec writes NaN and infinity as null, which may clear a field.
                _refuse_nan(given)
    except (*json.NOT_JSON, TypeError, ValueError) as error:
        raise _not_json(error) from None
    if len(text) > MAX_ARGUMENT_BYTES:
        raise Refusal(f"The arguments pass the limit of {MAX_ARGUMENT_BYTES // 10**6} MB.")
    return text


def with_decimals_quoted(given: object) -> bytes:
    return msgspec.json.encode(dict(given) if isinstance(given, Mapping) else given)


def read_arguments(text: bytes, *, may_repeat: bool) -> JsonObject:
    try:
        try:
            arguments = read_json(text, may_repeat=may_repeat)
        except json.NOT_JSON:
            arguments = read_json(json.repair(text.decode()).encode())
        if isinstance(arguments, str):  # The object was encoded twice.
            arguments = read_json(arguments.encode())
    except json.NOT_JSON as error:
        raise _not_json(error) from None
    if not isinstance(arguments, dict | None):
        raise Refusal("Nothing was sent: the arguments must be a JSON object of names and values.")
    return arguments or {}


def read_json(text: bytes, *, may_repeat: bool = True) -> Any:
    """JSON as a model wrote it. Refuses a repeated key and endless nesting.

    A number that a float would spell differently, such as 1.50, comes back as a `Decimal`.
    """
    value = _decode(text)
    may_be_deep = text.count(b"[") + text.count(b"{") > MAX_ARGUMENT_NESTING
    if may_be_deep and depth_of(value, MAX_ARGUMENT_NESTING + 1) > MAX_ARGUMENT_NESTING:
        raise Refusal(TOO_DEEP)
    if may_repeat and text.count(b":") > 1:
        _key_checker.decode(text.decode())
    return value


def _not_json(error: Exception) -> Refusal:
    return Refusal(
        f"Nothing was sent: the arguments are not valid JSON ({error}). "
        "Call again with one complete JSON object."
    )


def _number_as_written(text: str) -> float | Decimal:
    number = json.exact_number(text)
    if repr(number) == text:
        return number
    if max(len(text), abs(Decimal(text).adjusted())) > _MAX_DIGITS:
        raise ValueError("Number out of range")
    # `Decimal` itself writes 0.00000010 as 1.0E-7, when arguments are encoded on their way here.
    has_exponent = "e" in text.replace("E-", "").lower()
    return number if has_exponent else Decimal(text)


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise Refusal(
            f"Nothing was sent: the key {json.dumps(clip(key, 80))} stands more than once "
            "in one object. Call again with each key once."
        )


_refuse_nan = std_json.JSONEncoder(allow_nan=False, skipkeys=True, default=lambda _: None).encode
_decode = msgspec.json.Decoder(float_hook=_number_as_written).decode
# msgspec keeps the last of two equal keys in silence, and only this parser shows both.
_key_checker = std_json.JSONDecoder(object_pairs_hook=_refuse_repeats, parse_int=len)
