"""The options of a toolbox and of a service. docs/reference.md describes each."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict

from apibelt.converters.tools.tool import Tool
from apibelt.core.errors import Error, did_you_mean
from apibelt.core.types import MODES, Allow
from apibelt.executor.pipeline import Settings
from apibelt.executor.policy import ALLOWED_RISKS, PendingCall

MIN_RESULT_CHARS = 200

SourceLike = str | os.PathLike[str] | Mapping[str, Any]
Selector = str | Sequence[str] | Callable[[Tool], bool]


class ToolboxOptions(TypedDict, total=False):
    allow: Allow
    approve: Callable[[PendingCall], Any] | None
    audit: str | os.PathLike[str] | Callable[[dict[str, Any]], Any] | None
    watch: float | None
    on_change: Callable[[Any], Any] | None
    timeout: float
    retries: int
    max_result_chars: int
    client: Any
    store: str | None


class ServiceOptions(TypedDict, total=False):
    name: str | None
    base_url: str | Mapping[str, str] | None
    auth: Any
    headers: Mapping[str, Any] | None
    source_headers: Mapping[str, str] | None
    include: Selector | None
    exclude: Selector | None
    rules: Mapping[str, Mapping[str, Any]] | None
    overlays: SourceLike | Sequence[SourceLike] | None
    references: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
    concurrency: int
    rate_limit: str | None


class Options(ToolboxOptions, ServiceOptions, total=False):
    pass


def check_names(given: Mapping[str, Any], kind: type) -> None:
    for name in given.keys() - kind.__annotations__.keys():
        if name in Options.__annotations__:
            owner = "Toolbox()" if name in ToolboxOptions.__annotations__ else "add()"
            raise Error(f"{name} is an option of {owner} and of load().")
        raise Error(f"There is no option {name}.{did_you_mean(name, kind.__annotations__)}")


def settings_from(options: ToolboxOptions) -> Settings:
    settings = Settings(
        allow=options.get("allow", "read"),
        approve=options.get("approve"),
        timeout=options.get("timeout", 30),
        retries=options.get("retries", 2),
        max_result_chars=options.get("max_result_chars", 16_000),
    )
    if settings.allow not in list(ALLOWED_RISKS):
        raise Error(f'allow must be "read", "write" or "all", not {settings.allow!r}.')
    check_approver(settings.approve)
    if not (callable(audit := options.get("audit") or "") or isinstance(audit, str | os.PathLike)):
        raise Error("audit must be a path or a function.")
    _check_number("timeout", settings.timeout, (int, float), 1e-3)
    _check_number("retries", settings.retries, (int,), 0)
    _check_number("max_result_chars", settings.max_result_chars, (int,), MIN_RESULT_CHARS)
    if options.get("watch"):
        _check_number("watch", options.get("watch"), (int, float), 1e-3)
    return settings


def check_approver(approve: object) -> None:
    if approve is not None and not callable(approve):
        raise Error("approve must be a function.")


def check_mode(mode: object) -> None:
    if mode not in MODES:
        raise Error(f'mode must be "auto", "all" or "search", not {mode!r}.')


def as_sequence(value: Any) -> list[Any]:
    """One value or several, as a list."""
    is_several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return list(value) if is_several else [] if value is None else [value]


def _check_number(name: str, value: Any, kinds: tuple[type, ...], least: float) -> None:
    if type(value) not in kinds or not least <= value < math.inf:
        raise Error(f"{name} must be a finite number, at least {least}, not {value!r}.")
