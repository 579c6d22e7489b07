"""Reads a query as clauses of weighted terms."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from apibelt.core.prose import words
from apibelt.discovery.search.lexicon import ACTIONS, QUESTION_WORDS, READ, SYNONYMS, Action
from apibelt.discovery.search.terms import Analyzer

MAX_QUERY_CHARS = 2_000

_MAX_CLAUSES = 12
_SYNONYM_WEIGHT = 0.5
_VERB_WEIGHT = 0.4
_NAME_WEIGHT = 0.3
_CHARACTER_WEIGHT = 0.25
_CLAUSE_END = re.compile(r"[,;.?!](?:\s|$)|[\n，；。？！]|\b(?:and|then)\s|然后|并且")
_NAME = re.compile(
    r"""(?<!\w)["'“‘「][^"“”「」]{1,80}?["'”’」](?!\w)"""
    r"|(?<=[^.?!\s] )[A-Z][a-z]+\b(?: (?:(?:of|the|and|in) )*[A-Z][a-z]+\b)*"
)


@dataclass(frozen=True, slots=True)
class Clause:
    weights: dict[str, float]
    methods: tuple[str, ...]
    """The HTTP methods that its verb suggests."""


@dataclass(frozen=True, slots=True)
class Request:
    whole: Clause
    clauses: list[Clause]
    """Empty when the request asks for one thing."""
    names_something: bool
    """Whether it holds a name that the catalogue does not know, and so needs looking up."""


class RequestReader:
    def __init__(self, rarity: Mapping[str, float]) -> None:
        stem = Analyzer().stem
        self._rarity = rarity
        self._actions = {
            stem(verb): action for action in ACTIONS for verb in action.written + action.spoken
        }
        self._plain_verbs = {action: tuple(map(stem, action.written)) for action in ACTIONS}
        self._synonyms: dict[str, list[str]] = {}
        for group in SYNONYMS:
            for word in group:
                self._synonyms.setdefault(stem(word), []).extend(map(stem, group))

    def read(self, query: str) -> Request:
        analyzer = Analyzer()
        names = [
            name
            for name in _NAME.findall(query)
            if any(term not in self._rarity for term in analyzer.terms(name))
        ]
        named = set(analyzer.terms(" ".join(names)))
        parts = _CLAUSE_END.split(query)
        clauses = [self._clause(part, named, analyzer) for part in parts if part.strip()]
        whole = self._clause(query, named, analyzer)
        if len({clause.methods for clause in clauses} - {()}) > 1:
            whole = Clause(whole.weights, ())
        clauses = [clause for clause in clauses if clause.weights][:_MAX_CLAUSES]
        return Request(whole, clauses if len(clauses) > 1 else [], bool(names))

    def _clause(self, text: str, named: set[str], analyzer: Analyzer) -> Clause:
        terms = analyzer.terms(text)
        spelled = words(text)
        verb = next((term for term in terms[:2] if term in self._actions), "")
        action: Action | None = self._actions.get(verb)
        if spelled and spelled[0] in QUESTION_WORDS:
            verb, action = "", READ
        weights: dict[str, float] = {}

        def offer(term: str, weight: float, rarity_at_most: float = 99) -> None:
            if term in self._rarity:
                weight *= min(self._rarity[term], rarity_at_most)
                weights[term] = max(weights.get(term, 0), weight)

        for term in terms:
            weight = _NAME_WEIGHT if term in named else 1
            offer(term, weight * (_CHARACTER_WEIGHT if len(term) == 1 or term.isdigit() else 1))
            for synonym in self._synonyms.get(term, ()):
                offer(synonym, weight * _SYNONYM_WEIGHT, self._rarity.get(term, 99))
        for first, second in pairwise(spelled):
            offer(analyzer.stem(first + second), _SYNONYM_WEIGHT)
        if action is None:
            return Clause(weights, ())
        plain_verbs = self._plain_verbs[action]
        if weights.keys() <= set(plain_verbs) and len(terms) > 1:
            return Clause({}, action.methods)  # "get" alone matches half of any catalogue
        if verb in weights:
            weights[verb] *= 0.6
        if action is not READ:
            for term in plain_verbs:
                offer(term, _VERB_WEIGHT)
        return Clause(weights, action.methods)
