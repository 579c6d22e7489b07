"""Reads a call's arguments, which may be JSON text, as one object."""

from collections.abc import Mapping

from apibelt.core import json
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject
from apibelt.openapi.schemas.keywords import depth_of

MAX_ARGUMENT_BYTES = 50_000_000
MAX_ARGUMENT_NESTING = 100


def parse_arguments(given: object) -> tuple[JsonObject, bytes]:
    """A private copy of the arguments, and the JSON it was read from."""
    try:
        text = (given.strip() or "{}").encode() if isinstance(given, str) else _encode(given)
        if len(text) > MAX_ARGUMENT_BYTES:
            raise Refusal(f"The arguments pass the limit of {MAX_ARGUMENT_BYTES // 10**6} MB.")
        try:
            arguments = json.decode(text)
        except json.NOT_JSON:
            arguments = json.decode(json.repair(text.decode()))
        if isinstance(arguments, str):  # encoded twice
            arguments = json.decode(arguments)
    except (*json.NOT_JSON, TypeError) as error:
        raise Refusal(
            f"Nothing was sent: the arguments are not valid JSON ({error}). "
            "Call again with one complete JSON object."
        ) from None
    if not isinstance(arguments, dict | None):
        raise Refusal("Nothing was sent: the arguments must be a JSON object of names and values.")
    if text.count(b"[") + text.count(b"{") > MAX_ARGUMENT_NESTING:
        _refuse_if_deep(arguments)
    return arguments or {}, text


def _refuse_if_deep(value: object) -> None:
    if depth_of(value, MAX_ARGUMENT_NESTING + 1) > MAX_ARGUMENT_NESTING:
        raise Refusal("Nothing was sent: the arguments are nested too deeply.")


def _encode(given: object) -> bytes:
    return json.encode(dict(given) if isinstance(given, Mapping) else given)
