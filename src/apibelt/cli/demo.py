"""`apibelt demo`."""

import threading
from typing import Any

import click

import apibelt
from apibelt.cli._approval import terminal_approver
from apibelt.cli._events import show
from apibelt.cli._model import takes_model
from apibelt.cli._output import print_json, say
from apibelt.core import json
from apibelt.core.json import JsonObject
from apibelt.integrations.agent import Agent

_PORT = 8765  # as in the sample documents
_RULES = {
    "getQuote": {
        "aliases": {"symbol": {"特斯拉": "TSLA", "苹果": "AAPL"}},
        "merge": {"into": "getQuotes", "argument": "symbol", "list_argument": "symbols"},
    }
}
_SCRIPT: dict[str, list[tuple[str, Any]]] = {
    "北京和上海今天天气怎么样？": [
        ("getWeather", {"city": "北京"}),
        ("getWeather", {"city": "上海"}),
    ],
    "特斯拉和苹果的股价是多少？": [
        ("getQuote", {"symbol": "特斯拉"}),
        ("getQuote", {"symbol": "苹果"}),
    ],
    "How warm is London, in kelvin?": [("getWeather", {"city": "London", "unit": "kelvin"})],
    "Delete order 1001.": [("deleteOrder", {"order_id": 1001})],
}


@click.command()
@takes_model(required=False)
@click.option("--serve", "only_serves", is_flag=True, help=f"Only run the API, on port {_PORT}.")
def demo(model: JsonObject | None, only_serves: bool) -> None:
    """Try apibelt on a small bundled API. Without --model, it needs no key and no network."""
    from apibelt.demo import serve

    if only_serves:
        with serve(say, _PORT) as url:
            say(f"Serving {url} until Ctrl-C.", bold=True)
            threading.Event().wait()
    with (
        serve(lambda line: say(f"  request  {line}", dim=True)) as url,
        apibelt.load(url, rules=_RULES) as api,
    ):
        say(f"Loaded {url}: {', '.join(tool.name for tool in api)}", bold=True)
        say("\nThe first definition, as a model gets it:", bold=True)
        print_json(api.tools()[0])
        agent = Agent(api, approve=terminal_approver(), **model) if model else None
        if model:
            say(f"\nThe model {model['model']} chooses the calls below.", bold=True)
        else:
            say("\nNo model is used: the calls below are scripted.", bold=True)
        for question, calls in _SCRIPT.items():
            say(f"\n{question}", bold=True)
            if agent:
                agent.reset()
                show(agent.stream(question), calls_to_stderr=False)
            else:
                _play(api, calls)


def _play(api: apibelt.Toolbox, calls: list[tuple[str, Any]]) -> None:
    tool_calls = []
    for number, (name, arguments) in enumerate(calls, start=1):
        function = {"name": name, "arguments": json.dumps(arguments)}
        tool_calls.append({"id": f"call_{number}", "type": "function", "function": function})
        say(f"  call     {name} {function['arguments']}", fg="cyan")
    for message in api.run({"role": "assistant", "tool_calls": tool_calls}):
        content = message["content"].replace("\n", "\n           ")
        say(f"  message  {message['role']} {message['tool_call_id']}: {content}")
