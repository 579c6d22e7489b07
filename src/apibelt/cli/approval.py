"""Asks the person at the terminal whether a call may run."""

import click

from apibelt import PendingCall
from apibelt.cli.output import say


def ask_on_terminal(call: PendingCall) -> bool:
    say(str(call), err=True, fg="yellow")
    try:
        return click.confirm("Run it?", default=False, err=True)
    except click.Abort:
        say(err=True)
        return False
