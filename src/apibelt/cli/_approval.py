"""Asks the person at the terminal whether a call may run."""

import os
from collections.abc import Callable

import click

from apibelt import PendingCall
from apibelt.cli._output import say


def terminal_approver() -> Callable[[PendingCall], bool] | None:
    """None where there is no terminal to ask at."""
    return _ask if os.isatty(0) and os.isatty(2) else None


def _ask(call: PendingCall) -> bool:
    say(str(call), err=True, fg="yellow")
    try:
        return click.confirm("Run it?", default=False, err=True)
    except click.Abort:  # Ctrl-C ends the whole question, where "no" would let a model go on
        raise KeyboardInterrupt from None
