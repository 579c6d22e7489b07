"""Turns prose and identifiers into the terms that are compared."""

import re
import unicodedata
from itertools import chain

import Stemmer

from apibelt.core.prose import words
from apibelt.discovery.search.lexicon import ACTIONS, SPELLINGS, STOP_WORDS, SYNONYMS

# Kana, Han and Hangul, in which spaces do not mark where a word ends.
_UNSPACED = re.compile(r"([\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+)")
_ACCENT = re.compile(r"[\u0300-\u036f]")
_SEPARATOR = re.compile(r"[\s./]+")


class Analyzer:
    """Remembers what it has read, as catalogues repeat themselves. For one thread only."""

    def __init__(self) -> None:
        self._stemmer = Stemmer.Stemmer("english", 0)
        self._known: dict[str, tuple[str, ...]] = {}

    def terms(self, text: str) -> tuple[str, ...]:
        """The stems of the words that carry meaning, in order."""
        found = self._known.get(text)
        if found is None:
            pieces = _SEPARATOR.split(text)
            if len(pieces) > 1:
                found = tuple(chain.from_iterable(map(self.terms, pieces)))
            else:
                found = tuple(self.stem(word) for word in _split(text) if word not in STOP_WORDS)
            self._known[text] = found
        return found

    def stem(self, word: str) -> str:
        return str(self._stemmer.stemWord(SPELLINGS.get(word, word)))


def family_terms() -> dict[str, str]:
    """For each stem that has synonyms, a made-up term that stands for all of them.

    Matching that one term, rather than each synonym, gives no credit for saying a thing twice.
    """
    stem = Analyzer().stem
    families = (*SYNONYMS, *(action.written for action in ACTIONS))
    return {stem(word): f"~{family[0]}" for family in families for word in family}


def _split(text: str) -> list[str]:
    if text.isascii():
        return words(text)
    text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    found = []
    for position, run in enumerate(_UNSPACED.split(text)):
        if position % 2:
            found += [run[start : start + 2] for start in range(len(run) - 1)] + list(run)
        else:
            found += words(run)
    return found
