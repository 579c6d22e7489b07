"""A tool's description: what it does first, in plain words, and never empty."""

import re

from apibelt.core.json import as_text
from apibelt.core.text import (
    plain,
    shorten,
    truncate_sentences,
    words,
)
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
_SENTENCE_BREAK = re.compile(
    r"\. (?<!\.[A-Za-z]\. )(?<!\bvs\. )(?<!\betc\. )(?<!\b[eE]g\. )(?<!\bex\. )"
)
# What makes a later sentence worth its length: it limits or shows what may be sent, or warns.
_RULES = (
    *("must ", "cannot ", "can't ", "required", "only ", "either ", "one of", "values are", "e.g."),
    *("values:", "format", "separated", "instead", "deprecated", "permanent", "irreversible"),
    *("undone", "warning", "default is", "defaults to", "default:", "default value", "up to "),
)
# What a model can do nothing with: pointers to other pages, and what its token needs.
_ASIDES = (
    *("see ", "learn more", "information", "refer to", "scope", "permission", "access "),
    *("authenticated", "to use this"),
)
_FILLER = frozenset(
    "a an the this that of for to in is its your parameter field value key unique identifier id"
    " name specified specifies given which should be will on with by number object objects fields"
    " request response result results fetch return returned use used".split()
)
_LETTERS = re.compile(r"[^\W_]+")


def describe(operation: Operation, *, is_short: bool) -> str:
    summary = _lead_with_verb(shorten(operation.summary, MAX_DESCRIPTION_CHARS // 2))
    write = _gist if is_short else _in_full
    text = write(summary, operation.description) or _made_up(operation)
    return f"{text} (Deprecated.)" if operation.deprecated else text


def _in_full(summary: str, description: str) -> str:
    details = _lead_with_verb(shorten(description, MAX_DESCRIPTION_CHARS - len(summary)))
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
    said = words(shorten(f"{operation.summary}\n{operation.description}", MAX_DESCRIPTION_CHARS))
    if not said:
        return "it has no summary or description"
    if _PLACEHOLDER.fullmatch(" ".join(dict.fromkeys(said))):
        return "its description is a placeholder"
    if {*said} <= {*words(operation.id), *words(operation.path), operation.method.lower()}:
        return "its description only repeats its name or path"
    # Scripts without spaces say as much in a few characters.
    is_short = len({*said}) < 3 and (len(said[0]) < 4 or "".join(said).isascii())
    return "its description is under three words" if is_short else ""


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
    answer = shorten(as_text(operation.success.get("description")), 120)
    returns = "" if _EMPTY_ANSWERS.fullmatch(answer) else f" Returns: {answer}"
    return shorten(
        f"{action} ({operation.method} {operation.path}).{returns}", MAX_DESCRIPTION_CHARS
    )


def short_description(text: str, limit: int, name: str, slack: int = 0) -> str:
    """What is said of `name` in few words: the first sentence, and the rules among the others."""
    first, *later = sentences(text, limit)
    lead = "" if _restates(first, name, slack) else first
    if lead.startswith(("The ", "A ", "An ")):
        lead = lead.partition(" ")[2]
    if not lead and later and not slack and not _has_any(later[0].lower(), _ASIDES):
        lead = later.pop(0)
    return with_rules(lead, later, limit).strip().removesuffix(".")


def sentences(text: str, limit: int) -> list[str]:
    """The plain sentences from which `limit` characters might be chosen."""
    return _SENTENCE_BREAK.sub(".\n", plain(text[: limit * 2 + 100])).split("\n")


def with_rules(lead: str, later: list[str], limit: int) -> str:
    """`lead`, and those of the later sentences that state a rule and still fit."""
    for sentence in later:
        if len(lead) + len(sentence) < limit and sentence.endswith("."):
            lower = sentence.lower()
            if _has_any(lower, _RULES) and not _has_any(lower, _ASIDES):
                lead = f"{lead} {sentence}"
    return truncate_sentences(lead, limit)


def _has_any(sentence: str, marks: tuple[str, ...]) -> bool:
    for mark in marks:  # noqa: SIM110 - `any` takes half as long again
        if mark in sentence:
            return True
    return False


def _restates(text: str, name: str, slack: int) -> bool:
    """Whether `text` only spells out a name, as "The user's unique ID." does for `user_id`.

    If it mentions the name, it may add `slack` words of its own.
    """
    if len(text) > len(name) + 60:
        return False
    name, is_mentioned, news = name.lower(), False, set()
    for found in _LETTERS.finditer(text.lower().replace("'s", "")):
        if (word := found[0]) in _FILLER:
            continue
        if word in name or word.startswith(name or " "):
            is_mentioned = True
        else:
            news.add(word)
            if len(news) > slack:
                return False
    return is_mentioned or not news
