"""Picks the words in which a catalogue names its resources."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain, zip_longest

from apibelt.core.prose import words
from apibelt.discovery.search.fields import Searchable, fixed_segments
from apibelt.discovery.search.lexicon import ACTIONS, LOOKUP_WORDS, STOP_WORDS

_NOT_NOUNS = STOP_WORDS.union(LOOKUP_WORDS, *(action.written for action in ACTIONS))
_PLAIN_SEGMENT = re.compile(r"[\w.-]{2,40}")


def resource_nouns(entries: Iterable[Searchable]) -> list[str]:
    """The most used first. Services take turns, so that a huge one cannot hide the rest."""
    uses: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        segments = fixed_segments(entry.operation.path)
        for segment in segments:
            # Operations deep in a path tree are many, and seldom what a request is about.
            uses[entry.service][segment] += 720 // min(len(segments), 6) ** 2
    ranked = [
        [_spoken(segment) for segment, _ in uses[service].most_common()] for service in sorted(uses)
    ]
    return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*ranked)))))


def _spoken(segment: str) -> str:
    if not _PLAIN_SEGMENT.fullmatch(segment):
        return ""
    return " ".join(word for word in words(segment) if word not in _NOT_NOUNS)
