"""Sorts a log's calls into conversations and questions, by their context."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from apibelt.core.json import as_object, scalar_text
from apibelt.reports.audit_log import Record

_WITHIN_A_CONVERSATION = ("turn", "question", "step")


@dataclass(slots=True)
class Turn:
    question: str
    calls: dict[str, Record] = field(default_factory=dict)
    """By record id. An `intent` stays only where no `call` record followed it."""


@dataclass(slots=True)
class Conversation:
    name: str
    started: str
    turns: dict[tuple[str, str], Turn] = field(default_factory=dict)


def conversations_in(
    records: Iterable[Record], named: str | None = None, last: int | None = None
) -> list[Conversation]:
    """In the order they began. Only the calls of those asked for are held in memory."""
    found: OrderedDict[str, Conversation] = OrderedDict()
    dropped: set[str] = set()
    for record in records:
        name, context = _name_of(record.context), as_object(record.context)
        if named not in (None, name) or name in dropped:
            continue
        if name not in found:
            found[name] = Conversation(name, record.time)
            if last and len(found) > last:
                dropped.add(found.popitem(last=False)[0])
        question = scalar_text(context.get("question"))
        key = scalar_text(context.get("turn")), question
        calls = found[name].turns.setdefault(key, Turn(question)).calls
        if record.event == "call" or record.id not in calls:
            calls[record.id] = record
    return list(found.values())


def _name_of(context: object) -> str:
    if not isinstance(context, dict):
        return scalar_text(context)
    if context.get("conversation") is not None:
        return scalar_text(context["conversation"])
    rest = {key: value for key, value in context.items() if key not in _WITHIN_A_CONVERSATION}
    return msgspec.json.encode(rest, order="sorted").decode() if rest else ""
