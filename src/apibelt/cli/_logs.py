"""How the commands open audit logs."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from apibelt.cli._output import say
from apibelt.reports.audit_log import Log

LOG_FILE = click.Path(exists=True, dir_okay=False)
takes_logs = click.argument("logs", nargs=-1, required=True, type=LOG_FILE, metavar="LOG...")

_BYTES_WORTH_A_BAR = 20_000_000


@contextmanager
def reading(paths: Sequence[str]) -> Iterator[Log]:
    """Shows progress on a terminal, and afterwards says if lines were skipped."""
    size = sum(map(os.path.getsize, paths))
    is_hidden = size < _BYTES_WORTH_A_BAR or not sys.stderr.isatty()
    with click.progressbar(length=size, label="Reading", file=sys.stderr, hidden=is_hidden) as bar:
        log = Log(paths, bar.update)
        yield log
    if log.damaged:
        say(f"Damaged lines skipped: {log.damaged:,}.", err=True, fg="yellow")
