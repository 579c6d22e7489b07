"""`apibelt trace`."""

from dataclasses import dataclass, field

import click

from apibelt.cli._logs import reading, takes_logs
from apibelt.cli._output import as_json, one_line, print_json, say
from apibelt.core import json
from apibelt.core.errors import Error
from apibelt.core.json import JsonObject, as_object
from apibelt.reports.audit_log import Record
from apibelt.reports.trace import Conversation, conversations_in

_NO_OUTCOME = "no outcome on record: it may have run (the process died, or is still at it)"


@dataclass
class _Branch:
    text: str
    colour: str | None = None
    children: list["_Branch"] = field(default_factory=list)


@click.command()
@takes_logs
@as_json
@click.option("--conversation", metavar="NAME", help="Only this conversation.")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the last N to begin.")
def trace(logs: tuple[str, ...], as_json: bool, conversation: str | None, last: int | None) -> None:
    """Draw each conversation in an audit log as a tree."""
    with reading(logs) as log:
        found = conversations_in(log.read(Record), conversation, last)
    if conversation is not None and not found:
        raise Error(f"The log has no conversation {conversation!r}.")
    if as_json:
        print_json([_as_data(each) for each in found])
        return
    for each in found:
        heading = f"Conversation {each.name}" if each.name else "Outside any conversation"
        say(one_line(f"{heading}  {each.started}"), bold=True)
        _draw(_branches(each), "")
        say()
    if not found:
        say("The log has no calls.", err=True)


def _as_data(conversation: Conversation) -> JsonObject:
    questions = [
        {"question": turn.question or None, "calls": list(turn.calls.values())}
        for turn in conversation.turns.values()
    ]
    name = conversation.name or None
    return {"conversation": name, "started": conversation.started, "questions": questions}


def _branches(conversation: Conversation) -> list[_Branch]:
    branches = []
    for turn in conversation.turns.values():
        calls = [_call(record) for record in turn.calls.values()]
        branches += [_Branch(turn.question, None, calls)] if turn.question else calls
    return branches


def _call(record: Record) -> _Branch:
    step = as_object(record.context).get("step")
    parts = [record.time[11:19], "" if step is None else f"step {step}:", record.tool]
    parts.append("(unreadable)" if record.arguments is None else json.dumps(record.arguments))
    return _Branch(" ".join(parts), "cyan", [_outcome(record)])


def _outcome(record: Record) -> _Branch:
    if record.event == "intent":
        return _Branch(f"? {_NO_OUTCOME}", "yellow")
    facts = [
        record.decision if record.decision != "allowed" else "",
        f"HTTP {record.status}" if record.status else "",
        f"cache {record.cache}" if record.cache in ("hit", "revalidated") else "",
        f"{record.cache} request" if record.cache in ("shared", "merged") else "",
        f"sent {record.retries + 1} times" if record.retries else "",
    ]
    if record.duration_ms is not None and record.decision in ("allowed", "approved"):
        facts.append(f"{record.duration_ms:,.0f} ms")
    text = ", ".join(filter(None, facts))
    if record.is_error:
        return _Branch(f"✗ {text}: {record.error}", "red")
    return _Branch(f"✓ {text}", "green")


def _draw(branches: list[_Branch], indent: str) -> None:
    for branch in branches:
        fork, trunk = ("└─ ", "   ") if branch is branches[-1] else ("├─ ", "│  ")
        click.echo(indent + fork, nl=False)
        say(one_line(branch.text), fg=branch.colour)
        _draw(branch.children, indent + trunk)
