"""`apibelt stats`, and how the commands open audit logs."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from apibelt.cli.output import as_json, print_json, print_table, say
from apibelt.integrations.logs.figures import ToolFigures, figures_of
from apibelt.integrations.logs.records import Log, Outcome

LOG_FILE = click.Path(exists=True, dir_okay=False)
takes_logs = click.argument("logs", nargs=-1, required=True, type=LOG_FILE, metavar="LOG...")

_BYTES_WORTH_A_BAR = 20_000_000
_HEADINGS = ("Tool", "Calls", "Errors", "Cached", "Median ms", "95% ms", "Wrong arguments")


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


@click.command()
@takes_logs
@as_json
def stats(logs: tuple[str, ...], as_json: bool) -> None:
    """Calls, errors, cache hits, latency and wrong arguments per tool, from an audit log."""
    with reading(logs) as log:
        figures = figures_of(log.read(Outcome))
    if as_json:
        print_json({"tools": figures, "damaged_lines": log.damaged})
    elif figures:
        print_table(_HEADINGS, map(_row, figures))
    else:
        say("The log has no calls.", err=True)
    if unfinished := sum(each.unfinished for each in figures):
        say(f"Writes with no outcome on record: {unfinished:,}. See apibelt trace.", err=True)


def _row(each: ToolFigures) -> list[object]:
    times = ["-" if ms is None else f"{ms:.1f}" for ms in (each.median_ms, each.p95_ms)]
    wrong = [f"{name} ({count})" for name, count in each.wrong_arguments.items()]
    errors = f"{each.errors} ({each.error_rate:.0%})"
    return [each.tool, each.calls, errors, each.cache_hits, *times, ", ".join(wrong[:3])]
