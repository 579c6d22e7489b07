"""Ranks a catalogue's operations for a request."""

from collections import Counter
from collections.abc import Sequence
from typing import Generic, TypeVar

from apibelt.core.prose import words
from apibelt.discovery.search.fields import FieldReader, Searchable, fixed_segments
from apibelt.discovery.search.lexicon import ACTIONS, STOP_WORDS
from apibelt.discovery.search.postings import Postings
from apibelt.discovery.search.request import MAX_QUERY_CHARS, Clause, RequestReader
from apibelt.discovery.search.suppliers import Suppliers
from apibelt.discovery.search.terms import Analyzer

T = TypeVar("T", bound=Searchable)

_SHORTLIST = 30
_USUAL_METHOD = 1.3
_POSSIBLE_METHOD = 1.2
_COVERAGE_BONUS = 0.3
_DEPRECATED = 0.6
_WHOLE_SHARE = 0.3
_SUPPLIED_HITS = 3
_LOOKUP_SHARE = 0.9
_LISTING_SHARE = 0.6


class Index(Generic[T]):
    """Never changes once built, so any number of threads may search it."""

    def __init__(self, entries: Sequence[T]) -> None:
        self._entries = sorted(entries, key=_generality)
        analyzer = Analyzer()
        fields = FieldReader(analyzer)
        self._postings = Postings(map(fields.strengths, self._entries))
        self._subjects = [fields.subject(entry.operation) for entry in self._entries]
        self._suppliers = Suppliers(self._entries, analyzer)
        self._requests = RequestReader(self._postings.rarity)
        self._exact: dict[str, list[int]] = {}
        for position, entry in enumerate(self._entries):
            for key in (entry.name, f"{entry.operation.method} {entry.operation.path}"):
                self._exact.setdefault(key.lower(), []).append(position)

    def search(self, query: str, limit: int) -> list[T]:
        """The best entries, best first."""
        if limit <= 0:
            return []
        query = query[:MAX_QUERY_CHARS].strip()
        request = self._requests.read(query)
        scores = self._score(request.whole, limit)
        if request.clauses:
            whole, scores = scores, dict(scores)
            for clause in request.clauses:
                for position, score in self._score(clause, limit).items():
                    scores[position] = max(scores.get(position, 0), score)
            for position in scores:
                scores[position] += _WHOLE_SHARE * (whole.get(position, 0) - scores[position])
        self._add_suppliers(scores, request.names_something)
        ranked = dict.fromkeys(self._exact.get(query.lower(), []) + _ranked(scores))
        return [self._entries[position] for position in list(ranked)[:limit]]

    def suppliers(self, entry: T) -> dict[str, T]:
        """For each id that `entry` requires, by parameter name, the entry that yields it."""
        found = self._suppliers.of(entry)
        return {name: self._entries[position] for name, position in found.items()}

    def nouns(self, limit: int) -> list[str]:
        """The words that the catalogue's paths use most for its resources."""
        counts = Counter(
            word
            for entry in self._entries
            for segment in fixed_segments(entry.operation.path)[-1:]
            for word in words(segment)
            if word not in STOP_WORDS and not any(word in each.written for each in ACTIONS)
        )
        return [word for word, _ in counts.most_common(limit)]

    def _score(self, clause: Clause, limit: int) -> dict[int, float]:
        """The best entries for one clause, each with its share of the best score."""
        scores = self._postings.best(clause.weights, limit + _SHORTLIST)
        for position in scores:
            operation = self._entries[position].operation
            if subject := self._subjects[position]:
                covered = len(clause.weights.keys() & subject) / len(subject)
                scores[position] *= 1 + _COVERAGE_BONUS * covered
            if operation.method in clause.methods:
                is_usual = operation.method == clause.methods[0]
                scores[position] *= _USUAL_METHOD if is_usual else _POSSIBLE_METHOD
            if operation.deprecated:
                scores[position] *= _DEPRECATED
        best = max(scores.values(), default=1)
        return {position: score / best for position, score in scores.items()}

    def _add_suppliers(self, scores: dict[int, float], by_name: bool) -> None:
        """Lifts what the first hits depend on, never above the hit itself."""
        for hit in _ranked(scores)[:_SUPPLIED_HITS]:
            for position in self._suppliers.of(self._entries[hit], by_name=by_name).values():
                is_lookup = by_name and position in self._suppliers.lookups
                share = _LOOKUP_SHARE if is_lookup else _LISTING_SHARE
                scores[position] = max(scores.get(position, 0), scores[hit] * share)


def _generality(entry: Searchable) -> tuple[bool, int, int, str]:
    path = entry.operation.path
    return entry.operation.deprecated, path.count("/"), len(path), entry.name


def _ranked(scores: dict[int, float]) -> list[int]:
    return sorted(scores, key=lambda position: (-scores[position], position))
