"""The SOURCE argument and the options that every command which loads services shares."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import apibelt
from apibelt.cli._output import working
from apibelt.options import Option, Options, ServiceOptions, declared

Opener = Callable[..., apibelt.Toolbox]
"""Loads what the command line names. Keyword arguments are further toolbox options."""


class _Header(click.ParamType[tuple[str, str]]):
    """A header as curl takes it."""

    name = "'NAME: VALUE'"
    envvar_list_splitter = "\n"

    def convert(self, value: str, param: Any, ctx: Any) -> tuple[str, str]:
        name, colon, text = value.partition(":")
        if not colon:
            self.fail("write a header as 'Name: value'.", param, ctx)
        return name.strip(), text.strip()


_DECLARED = declared(Options)
_CONFIG = click.option(
    "--config", type=click.Path(), help="A YAML file of services, in place of SOURCE."
)
_LOGIN = click.option(
    "--login", envvar="APIBELT_LOGIN", show_envvar=True, metavar="USER:PASSWORD", help="Basic auth."
)
_CLIENT_ID = click.option(
    "--client-id",
    envvar="APIBELT_CLIENT_ID",
    show_envvar=True,
    metavar="ID",
    help="Use the login that `apibelt login` stored for this OAuth2 client.",
)


def _flag(name: str) -> str:
    flag = _DECLARED[name].flag if name in _DECLARED else ""
    return f"--{(flag or name).replace('_', '-')}"


def _click_option(name: str, option: Option) -> Any:
    """Defaults are left to the library, so that they never override a config file."""
    kinds = {dict: _Header(), Path: click.Path(), object: str}
    kind = click.Choice(option.choices) if option.choices else kinds.get(option.kind, option.kind)
    return click.option(
        _flag(name),
        name,
        type=kind,
        help=f"{option.help} [default: {option.default}]" if option.default else option.help,
        metavar=option.metavar,
        envvar=option.variable,
        show_envvar=bool(option.variable),
        multiple=option.is_repeated or option.kind is dict,
        is_flag=option.kind is bool,
        default=None,
    )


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
        for name, option in reversed(_DECLARED.items()):
            if option.help and (runs_calls or not option.is_for_calls):
                decorated = _click_option(name, option)(decorated)
        return _CONFIG(_LOGIN(_CLIENT_ID(decorated)))

    return decorate


def _opener(source: str | None, config: str | None, options: dict[str, Any]) -> Opener:
    """Takes the shared options out of `options`."""
    given: dict[str, Any] = {
        name: dict(value) if option.kind is dict else value
        for name, option in _DECLARED.items()
        if (value := options.pop(name, None)) not in (None, ())
    }
    of_service = declared(ServiceOptions)
    # What comes from the environment may be meant for other commands, so what is typed wins.
    source_of = click.get_current_context().get_parameter_source
    names = (*of_service, "login", "client_id")
    typed = [name for name in names if source_of(name) is ParameterSource.COMMANDLINE]
    if config and typed:
        flags = ", ".join(map(_flag, typed))
        raise click.UsageError(f"With --config, set {flags} for each service in that file.")
    login, client_id = options.pop("login"), options.pop("client_id")
    forms = {
        "auth": given.get("auth"),
        "login": login and tuple(login.partition(":")[::2]),
        "client_id": client_id and apibelt.OAuth2(client_id),
    }
    chosen = forms.keys() & typed or {name for name in forms if forms[name]}
    if len(chosen) > 1 and not config:
        raise click.UsageError("Give only one of --auth, --login and --client-id.")
    if chosen:
        given["auth"] = forms[chosen.pop()]

    def open_toolbox(**more: Any) -> apibelt.Toolbox:
        with working("Loading"):
            if config:
                toolbox = {name: given[name] for name in given.keys() - of_service.keys()}
                return apibelt.Toolbox.from_config(config, **(toolbox | more))
            return apibelt.load(source or "", **(given | more))

    return open_toolbox
