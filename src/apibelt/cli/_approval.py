"""Asks the person at the terminal whether a call may run."""

import os
from collections.abc import Callable
from functools import partial

import click

from apibelt import PendingCall
from apibelt.cli._output import say


def terminal_approver() -> Callable[[PendingCall], bool] | None:
    """None where there is no terminal to ask at."""
    return partial(_ask, set()) if os.isatty(0) and os.isatty(2) else None


def _ask(trusted: set[tuple[str | None, str]], call: PendingCall) -> bool:
    """`trusted` holds the tools that a script may call without asking again."""
    say(str(call), err=True, fg="yellow")
    if (call.script, call.tool.name) in trusted:
        return True
    try:
        if call.script is None:
            return click.confirm("Run it?", default=False, err=True)
        question = f"Run it? (a: all calls of {call.tool} in this script) [y/a/N]"
        answer = click.prompt(question, default="", show_default=False, err=True).strip().lower()
        if answer in ("a", "all"):
            trusted.add((call.script, call.tool.name))
        return answer in ("y", "yes", "a", "all")
    except click.Abort:  # Ctrl-C ends the whole question, where "no" would let a model go on.
        raise KeyboardInterrupt from None
