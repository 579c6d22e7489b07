"""A tool's description: what it does first, in plain words, and never empty."""

import re

from apibelt.core.jsontext import as_text
from apibelt.core.prose import brief, sentences, with_rules, words
from apibelt.openapi.document import Operation

MAX_DESCRIPTION_CHARS = 400

_GIST_CHARS = 200
_VERBS = {"GET": "Get", "POST": "Create", "PUT": "Replace", "PATCH": "Update", "DELETE": "Delete"}
_PREAMBLE = re.compile(
    r"(?:use )?this (?:api|action|endpoint|operation|method|call|route|request)"
    r"(?: endpoint| call)? "
    r"(?:(?:is|can be) used to |allows you to |lets you |enables you to |will |to "
    r"|(?=[a-z]{3,}s ))",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"(todo|tbd|fixme|lorem ipsum)\b.*|(no )?(description|summary)( \w+)?")
_EMPTY_ANSWERS = re.compile(r"(ok|done|success\w*|created|default|no content|\d+)( \w+)?\.?|", re.I)


def describe(operation: Operation, *, is_terse: bool) -> str:
    summary = _lead_with_verb(brief(operation.summary, MAX_DESCRIPTION_CHARS // 2))
    shorten = _gist if is_terse else _in_full
    text = shorten(summary, operation.description) or _made_up(operation)
    return f"{text} (Deprecated.)" if operation.deprecated else text


def _in_full(summary: str, description: str) -> str:
    details = _lead_with_verb(brief(description, MAX_DESCRIPTION_CHARS - len(summary)))
    if details.lower().startswith(summary.rstrip(".。").lower()):
        return details or summary
    is_news = details and details.rstrip(".").lower() not in summary.lower()
    return f"{_closed(summary)} {details}" if is_news else summary


def _gist(summary: str, description: str) -> str:
    """A summary of a few words stands for the first sentence, which mostly says it again."""
    first, *later = sentences(description, _GIST_CHARS)
    if summary.count(" ") < 2:
        return with_rules(_in_full(summary, first), later, _GIST_CHARS)
    return with_rules(_closed(summary), [first, *later], _GIST_CHARS)


def _closed(sentence: str) -> str:
    return sentence if sentence[-1] in ".!?:。！？" else f"{sentence}."


def weakness(operation: Operation) -> str:
    """Why the document's own words do not tell a model what an operation does, or nothing."""
    said = words(brief(f"{operation.summary}\n{operation.description}", MAX_DESCRIPTION_CHARS))
    if not said:
        return "it has no summary or description"
    if _PLACEHOLDER.fullmatch(" ".join(dict.fromkeys(said))):
        return "its description is a placeholder"
    if {*said} <= {*words(operation.id), *words(operation.path), operation.method.lower()}:
        return "its description only repeats its name or path"
    # Scripts without spaces say as much in a few characters.
    is_terse = len({*said}) < 3 and (len(said[0]) < 4 or "".join(said).isascii())
    return "its description is under three words" if is_terse else ""


def _lead_with_verb(text: str) -> str:
    if preamble := _PREAMBLE.match(text):
        rest = text[preamble.end() :]
        return rest[:1].upper() + rest[1:]
    return text


def _made_up(operation: Operation) -> str:
    action = " ".join(words(operation.id)).capitalize()
    if len(action.split()) < 2:
        nouns = words(re.sub(r"\{[^{}]*\}|/(api|v\d[\w.]*)(?=/)", "", operation.path))[-3:]
        action = " ".join([_VERBS.get(operation.method, operation.method.title()), *nouns])
    answer = brief(as_text(operation.success.get("description")), 120)
    returns = "" if _EMPTY_ANSWERS.fullmatch(answer) else f" Returns: {answer}"
    return brief(f"{action} ({operation.method} {operation.path}).{returns}", MAX_DESCRIPTION_CHARS)
