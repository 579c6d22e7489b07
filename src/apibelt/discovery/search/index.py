"""Ranks a catalogue's operations for a request."""

from collections.abc import Sequence

from apibelt.converters.tools.tool import Tool
from apibelt.discovery.search.bm25 import FieldReader, Postings
from apibelt.discovery.search.id_sources import Suppliers
from apibelt.discovery.search.nouns import resource_nouns
from apibelt.discovery.search.query import MAX_QUERY_CHARS, Clause, Request, RequestReader
from apibelt.discovery.search.words import Analyzer

# Entries looked at closely beyond the limit. A request's clauses share them, to bound its time.
_SHORTLIST = 40

# What an entry's score for a clause is multiplied by.
_USUAL_METHOD = 1.3
_POSSIBLE_METHOD = 1.2
_COVERAGE_BONUS = 0.2
_UNASKED_DELETE = 0.85
_FITTING_AMOUNT = 1.2
_DEPRECATED = 0.6

# At 0 every clause counts the same, and at 1 by how well its best entry matches.
_CLAUSE_INEQUALITY = 0.3
_WHOLE_SHARE = 0.3

# How many hits bring their suppliers along, and the share of their score that these get.
_LEADING_HITS = 3
_HITS_WITH_LOOKUPS = 8
_LOOKUP_SHARE = 0.9
_ANY_LOOKUP_SHARE = 0.3
_LISTING_SHARE = 0.6


class Index:
    """Never changes once built, so any number of threads may search it."""

    def __init__(self, entries: Sequence[Tool]) -> None:
        self._entries = sorted(entries, key=_generality)
        analyzer = Analyzer()
        profiles = list(map(FieldReader(analyzer).read, self._entries))
        self._postings = Postings(profile.strengths for profile in profiles)
        self._subjects = [profile.subjects for profile in profiles]
        self._suppliers = Suppliers(self._entries, profiles, analyzer)
        self._requests = RequestReader(self._postings.rarity)
        self._nouns = resource_nouns(self._entries)
        self._exact: dict[str, list[int]] = {}
        for position, entry in enumerate(self._entries):
            for key in (entry.name, f"{entry.operation.method} {entry.operation.path}"):
                self._exact.setdefault(key.lower(), []).append(position)

    def search(self, query: str, limit: int) -> list[Tool]:
        """The best entries, best first."""
        if limit <= 0:
            return []
        query = query[:MAX_QUERY_CHARS].strip()
        request = self._requests.read(query)
        scores = self._score_clauses(request, limit)
        self._add_suppliers(scores, request.names_something)
        exact = self._exact.get(query.lower(), [])
        exact = sorted(exact, key=lambda position: self._entries[position].name != query)
        ranked = dict.fromkeys(exact + _ranked(scores))
        return [self._entries[position] for position in list(ranked)[:limit]]

    def suppliers(self, entry: Tool) -> dict[str, Tool]:
        """For each id that `entry` requires, by parameter name, the entry that yields it."""
        found = self._suppliers.of(entry)
        return {name: self._entries[position] for name, position in found.items()}

    def nouns(self, limit: int) -> list[str]:
        """The words that the catalogue's paths use most for its resources."""
        return self._nouns[: max(limit, 0)]

    def _score_clauses(self, request: Request, limit: int) -> dict[int, float]:
        """Scores of about 1 for the best answer to each clause, so that none drowns another."""
        count = limit + _SHORTLIST // (len(request.clauses) + 1)
        whole = self._score(request.whole, count)
        parts = [part for clause in request.clauses if (part := self._score(clause, count))]
        strongest = max((max(part.values()) for part in parts), default=1)
        scores: dict[int, float] = {}
        for part in parts:
            best = max(part.values())
            scale = (best / strongest) ** _CLAUSE_INEQUALITY / best
            for position, score in part.items():
                scores[position] = max(scores.get(position, 0), score * scale)
        best = max(whole.values(), default=1)
        for position, score in whole.items():
            scores[position] = scores.get(position, 0) + _WHOLE_SHARE * score / best
        return scores

    def _score(self, clause: Clause, count: int) -> dict[int, float]:
        """A shortlist by BM25, refined by what is too slow to work out for every entry."""
        scores = self._postings.best(clause.weights, count)
        asked = frozenset(clause.weights)
        for position in scores:
            operation = self._entries[position].operation
            for subject in self._subjects[position]:
                scores[position] *= 1 + _COVERAGE_BONUS * len(asked & subject) / len(subject)
            method = _acts_as(self._entries[position])
            if method in clause.methods:
                is_usual = method == clause.methods[0]
                scores[position] *= _USUAL_METHOD if is_usual else _POSSIBLE_METHOD
            elif method == "DELETE":
                scores[position] *= _UNASKED_DELETE
            if method == "GET" and clause.wants_one == operation.path.endswith("}"):
                scores[position] *= _FITTING_AMOUNT
            if operation.deprecated:
                scores[position] *= _DEPRECATED
        return scores

    def _add_suppliers(self, scores: dict[int, float], by_name: bool) -> None:
        """Lifts what the first hits depend on, never above those hits."""

        def lift(position: int, score: float) -> None:
            scores[position] = max(scores.get(position, 0), score)

        hits = _ranked(scores)[:_HITS_WITH_LOOKUPS]
        for rank, hit in enumerate(hits):
            entry = self._entries[hit]
            is_leading = rank < _LEADING_HITS
            if is_leading or by_name:
                for position in self._suppliers.of(entry, by_name=by_name).values():
                    if by_name and position in self._suppliers.lookups(entry.service):
                        lift(position, scores[hit] * _LOOKUP_SHARE)
                    elif is_leading:
                        lift(position, scores[hit] * _LISTING_SHARE)
        if by_name:
            service, best = (self._entries[hits[0]].service, scores[hits[0]]) if hits else (None, 1)
            for position, lookup in self._suppliers.lookups(service).items():
                lift(position, best * (_ANY_LOOKUP_SHARE if lookup.noun else _LOOKUP_SHARE))


def _acts_as(tool: Tool) -> str:
    """Its method, except that a read counts as a GET, since many APIs list with a POST."""
    is_read = tool.method in ("POST", "QUERY", "CALL") and tool.risk == "read"
    return "GET" if is_read else tool.method


def _generality(entry: Tool) -> tuple[bool, int, int, str]:
    path = entry.operation.path
    return entry.operation.deprecated, path.count("/"), len(path), entry.name


def _ranked(scores: dict[int, float]) -> list[int]:
    return sorted(scores, key=lambda position: (-scores[position], position))
