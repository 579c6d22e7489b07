"""The options that name a model, and how its work is shown."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from functools import wraps
from typing import Any

import click

from apibelt.cli.output import say, working
from apibelt.core import jsontext
from apibelt.core.jsontext import JsonObject
from apibelt.core.prose import clip, printable
from apibelt.integrations.agent import Answer, CallFinished, CallStarted, Event, TextDelta
from apibelt.integrations.agent.model import client_for

Command = Callable[..., None]

_SHOWN_CHARS = 300
_STOPS = {
    "cut_off": "The model's reply was cut off.",
    "max_steps": "The model reached the step limit without an answer.",
}


def takes_model(*, required: bool) -> Callable[[Command], Command]:
    """Gives a command `model`: the arguments of an `Agent` or `Model`, or None if none is named."""

    def decorate(function: Command) -> Command:
        @click.option(
            "--model",
            envvar="APIBELT_MODEL",
            show_envvar=True,
            required=required,
            metavar="NAME",
            help="The model. Its key is read from OPENAI_API_KEY.",
        )
        @click.option("--model-url", metavar="URL", help="Its server. [default: OPENAI_BASE_URL]")
        @click.option(
            "--endpoint",
            type=click.Choice(["chat", "responses"]),
            help="[default: responses at OpenAI, else chat]",
        )
        @click.option(
            "--model-option", metavar="NAME=VALUE", multiple=True, help="Such as temperature=0."
        )
        @wraps(function)
        def command(*words: Any, model: str | None, **options: Any) -> None:
            url, endpoint = options.pop("model_url"), options.pop("endpoint")
            fields = dict(map(_field, options.pop("model_option")))
            if not model and (url or endpoint or fields):
                raise click.UsageError("Name the model with --model.")
            settings = _settings(model, url, endpoint, fields) if model else None
            function(*words, model=settings, **options)

        return command

    return decorate


def _settings(model: str, url: str | None, endpoint: str | None, fields: JsonObject) -> JsonObject:
    settings = {"model": model, "client": client_for(url), "endpoint": endpoint}
    if "tool_choice" in fields:  # the agent has to see it, to lift it after the first step
        settings["tool_choice"] = fields.pop("tool_choice")
    return settings | {"extra_body": fields}


def _field(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise click.BadParameter("write it as NAME=VALUE.", param_hint="--model-option")
    try:
        return name, jsontext.decode(value)
    except jsontext.NOT_JSON:
        return name, value


def show(events: Generator[Event], *, calls_to_stderr: bool) -> bool:
    """Prints one question's events as they come. Returns whether it ended in a whole answer."""
    is_in_line = is_answered = False
    with closing(events), ExitStack() as waiting:
        waiting.enter_context(working("Thinking"))
        for event in events:
            if isinstance(event, TextDelta):
                waiting.close()
                click.echo(printable(event.text.replace("\r\n", "\n")), nl=False)
                is_in_line = not event.text.endswith("\n")
            elif isinstance(event, CallStarted | CallFinished | Answer):
                waiting.close()
                click.echo("\n" * is_in_line, nl=False)
                is_in_line = False
                _note(event, calls_to_stderr)
                if isinstance(event, CallFinished):
                    waiting.enter_context(working("Thinking"))
                is_answered = isinstance(event, Answer) and event.stop == "done"
    return is_answered


def _note(event: CallStarted | CallFinished | Answer, err: bool) -> None:
    if isinstance(event, CallStarted):
        arguments = jsontext.scalar_text(event.call.arguments)
        say("  → " + one_line(f"{event.call.name} {arguments}"), err=err, fg="cyan")
    elif isinstance(event, CallFinished):
        line = one_line(f"{event.call.name}: {event.result.content}")
        mark, colour = ("✗", "red") if event.result.is_error else ("✓", "green")
        say(f"  {mark} {line}", err=err, fg=colour)
    elif event.stop in _STOPS:
        say(_STOPS[event.stop], err=True, fg="red")


def one_line(text: str) -> str:
    return clip(" ".join(text.split()), _SHOWN_CHARS)
