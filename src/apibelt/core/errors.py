"""The exceptions that apibelt raises, and helpers that word their messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class Error(Exception):
    """A set-up mistake. Failed tool calls never raise: they come back as results."""


class Refusal(Error):
    """Stops one call. The message becomes the call's result, so it is worded for the model."""


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Wraps the imports that an optional feature needs."""
    try:
        yield
    except ImportError as error:
        missing = str(error.name).partition(".")[0]
        raise Error(
            f"This needs the {extra} extra ({missing} is missing or too old): "
            f'run pip install ".[{extra}]" in a clone of apibelt.'
        ) from None


def nearest(name: str, known: Iterable[str], limit: int = 1) -> list[str]:
    """The known names that `name` most likely misspells."""
    by_folded = {candidate.lower(): candidate for candidate in known}
    folded = name[:80].lower()
    pool = list(by_folded)
    if len(pool) > 200:
        # difflib takes seconds on thousands of names, so it gets those that share most letters.
        triples = {folded[start : start + 3] for start in range(0, len(folded) - 2, 2)}
        pool.sort(key=lambda other: (-sum(map(other.__contains__, triples)), len(other)))
    return [by_folded[match] for match in get_close_matches(folded, pool[:200], limit, 0.5)]


def did_you_mean(name: str, known: Iterable[str], limit: int = 1) -> str:
    """A sentence to append to a message, or nothing when no name is near."""
    matches = nearest(name, known, limit)
    return f" Did you mean {' or '.join(matches)}?" if matches else ""
