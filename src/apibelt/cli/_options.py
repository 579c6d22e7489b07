"""The SOURCE argument and the options that every command which loads services shares."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click
from click.core import ParameterSource

import apibelt
from apibelt.cli._output import working

Opener = Callable[..., apibelt.Toolbox]
"""Loads what the command line names. Keyword arguments are further toolbox options."""


class _Header(click.ParamType[tuple[str, str]]):
    name = "'NAME: VALUE'"
    envvar_list_splitter = "\n"

    def convert(self, value: str, param: Any, ctx: Any) -> tuple[str, str]:
        name, colon, text = value.partition(":")
        if not colon:
            self.fail("write a header as 'Name: value'.", param, ctx)
        return name.strip(), text.strip()


def _secret(flag: str, variable: str, text: str, **more: Any) -> Any:
    return click.option(flag, envvar=variable, show_envvar=True, help=text, **more)


_OPTIONS = (
    click.option(
        "--config", type=click.Path(), help="A YAML file of services, in place of SOURCE."
    ),
    click.option("--name", help="Prefix the tools with this service name."),
    click.option("--base-url", metavar="URL", help="Send calls here, base path included."),
    _secret("--auth", "APIBELT_AUTH", "A token or key.", metavar="TOKEN"),
    _secret("--login", "APIBELT_LOGIN", "Basic auth.", metavar="USER:PASSWORD"),
    _secret("--header", "APIBELT_HEADERS", "For calls.", type=_Header(), multiple=True),
    _secret(
        "--source-header",
        "APIBELT_SOURCE_HEADERS",
        "For the document.",
        type=_Header(),
        multiple=True,
    ),
    click.option("--include", metavar="PATTERN", multiple=True, help="Keep only these tools."),
    click.option("--exclude", metavar="PATTERN", multiple=True, help="Leave these tools out."),
    click.option("--overlay", metavar="FILE", multiple=True, help="Apply an OpenAPI Overlay."),
    click.option(
        "--references", metavar="PLACE", multiple=True, help="Let $ref reach this folder or URL."
    ),
    click.option(
        "--timeout", type=float, metavar="SECONDS", help="For each request. [default: 30]"
    ),
)
_CALLING_OPTIONS = (
    click.option("--concurrency", type=int, help="Requests open at once. [default: 64]"),
    click.option("--rate-limit", metavar="RATE", help="Such as 5/s."),
    click.option(
        "--allow",
        type=click.Choice(["read", "write", "all"]),
        help="What runs unasked. [default: read]",
    ),
    click.option("--audit", type=click.Path(), help="Append a record of each call to this file."),
    click.option("--retries", type=int, help="[default: 2]"),
    click.option("--max-result-chars", type=int, help="[default: 16000]"),
    click.option("--watch", type=float, metavar="SECONDS", help="Reload this often."),
    _secret("--store", "APIBELT_STORE", "A redis:// URL that replicas share.", metavar="URL"),
)
_PLAIN = (
    "name",
    "base_url",
    "auth",
    "include",
    "exclude",
    "references",
    "concurrency",
    "rate_limit",
)
_SERVICE = (*_PLAIN, "overlay", "header", "source_header", "login")
_TOOLBOX = ("allow", "audit", "timeout", "retries", "max_result_chars", "watch", "store")


def takes_source(
    *words: str, runs_calls: bool = True
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command `open_toolbox` as its first parameter, then its other positional words.

    `words` names those, with brackets around optional ones. With `--config` there is no SOURCE.
    """

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def command(positional: tuple[str, ...], **options: Any) -> None:
            config, rest = options.pop("config"), list(positional)
            source = None if config or not rest else rest.pop(0)
            if words == ("QUERY",) and rest:
                rest = [" ".join(rest)]
            least = sum(not word.startswith("[") for word in words)
            if not (config or source) or not least <= len(rest) <= len(words):
                raise click.UsageError(f"Give {' '.join(['SOURCE (or --config)', *words])}.")
            function(_opener(source, config, options), *rest, **options)

        usage = " ".join(["SOURCE", *words])
        decorated = click.argument("positional", nargs=-1, required=False, metavar=usage)(command)
        for option in reversed(_OPTIONS + _CALLING_OPTIONS * runs_calls):
            decorated = option(decorated)
        return decorated

    return decorate


def _opener(source: str | None, config: str | None, options: dict[str, Any]) -> Opener:
    """Takes the shared options out of `options`."""
    toolbox = {name: value for name in _TOOLBOX if (value := options.pop(name, None)) is not None}
    service = {name: options.pop(name, None) for name in _PLAIN}
    service["overlays"] = options.pop("overlay")
    service["headers"] = dict(options.pop("header"))
    service["source_headers"] = dict(options.pop("source_header"))
    if login := options.pop("login"):
        if service["auth"]:
            raise click.UsageError("Give --auth or --login, not both.")
        service["auth"] = tuple(login.partition(":")[::2])
    service = {name: value for name, value in service.items() if value not in (None, (), {})}
    # What comes from the environment may be meant for other commands.
    typed = click.get_current_context().get_parameter_source
    flags = [
        f"--{name.replace('_', '-')}"
        for name in _SERVICE
        if typed(name) is ParameterSource.COMMANDLINE
    ]
    if config and flags:
        raise click.UsageError(
            f"With --config, set {', '.join(flags)} for each service in that file."
        )

    def open_toolbox(**more: Any) -> apibelt.Toolbox:
        with working("Loading"):
            if config:
                return apibelt.Toolbox.from_config(config, **(toolbox | more))
            return apibelt.load(source or "", **(toolbox | service | more))

    return open_toolbox
