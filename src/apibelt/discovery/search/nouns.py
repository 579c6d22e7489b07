"""Picks the words in which a catalogue names its resources."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain, zip_longest

from apibelt.converters.tools.tool import Tool
from apibelt.core.text import words
from apibelt.discovery.search.bm25 import fixed_segments
from apibelt.discovery.search.words import ACTIONS, LOOKUP_WORDS, STOP_WORDS

_NOT_NOUNS = STOP_WORDS.union(LOOKUP_WORDS, *(action.written for action in ACTIONS))
_PLAIN_SEGMENT = re.compile(r"[\w-]{2,40}")


def resource_nouns(entries: Iterable[Tool]) -> list[str]:
    """The most used first. Services take turns, so that a huge one cannot hide the rest."""
    uses: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        segments = fixed_segments(entry.operation.path)
        for segment in segments:
            # Operations deep in a path tree are many, and seldom what a request is about.
            uses[entry.service][segment] += 1 + 100 // len(segments) ** 2
    ranked = (
        dict.fromkeys(filter(None, (_spoken(segment) for segment, _ in uses[name].most_common())))
        for name in sorted(uses)
    )
    return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*ranked)))))


def _spoken(segment: str) -> str:
    """`paymentMethods` is "payment methods", and `chat.postMessage` is "chat"."""
    head = segment.partition(".")[0]
    if not _PLAIN_SEGMENT.fullmatch(head):
        return ""
    return " ".join(word for word in words(head) if len(word) > 1 and word not in _NOT_NOUNS)
