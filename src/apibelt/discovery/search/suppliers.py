"""Works out which operation yields an id that another one needs."""

import re
from collections.abc import Sequence

from apibelt.core.errors import Error
from apibelt.core.prose import words
from apibelt.discovery.search.fields import Searchable, fixed_segments
from apibelt.discovery.search.lexicon import LOOKUP_WORDS
from apibelt.discovery.search.terms import Analyzer
from apibelt.openapi.document import PATH_VARIABLE, Operation
from apibelt.openapi.model import Parameter

_ID_WORDS = frozenset(
    {"id", "ids", "uuid", "guid", "uid", "sid", "gid", "key", "slug", "sha", "arn", "uri", "uris"}
)
_LISTING_WORDS = frozenset({"list", "all", "get", *LOOKUP_WORDS})
_MAX_CANDIDATES = 40
_VARIABLE_SEGMENT = re.compile(r"/\{[^/]*")

Noun = tuple[str, ...]


class Suppliers:
    """Entries are known by position, and an earlier one is the more general."""

    def __init__(self, entries: Sequence[Searchable], analyzer: Analyzer) -> None:
        self._entries = entries
        self._by_route: dict[tuple[str, str], int] = {}
        self._by_noun: dict[tuple[str, Noun], list[int]] = {}
        self.lookups: dict[int, Noun] = {}
        """The operations that find things by text, with what they find. Empty means anything."""
        for position, entry in enumerate(entries):
            if not entry.operation.deprecated:
                self._add(position, entry, analyzer)

    def of(self, entry: Searchable, *, by_name: bool = False) -> dict[str, int]:
        """The supplier of each id. `by_name` prefers a search to a listing."""
        try:
            parameters = entry.operation.inputs.parameters
        except Error:
            return {}
        analyzer = Analyzer()
        found = {}
        for parameter in parameters:
            if parameter.required and (noun := _identified(parameter, entry.operation, analyzer)):
                listings = self._listings(entry, parameter, noun)
                lookups = self._lookups(entry, noun)
                for position in lookups + listings if by_name else listings + lookups:
                    if self._entries[position].operation is not entry.operation:
                        found[parameter.name] = position
                        break
        return found

    def _add(self, position: int, entry: Searchable, analyzer: Analyzer) -> None:
        operation = entry.operation
        if "{" not in operation.path and operation.method in ("GET", "POST", "QUERY", "CALL"):
            tail = words(" ".join(fixed_segments(operation.path)[-2:]))
            if any(word in LOOKUP_WORDS for word in tail):
                self.lookups[position] = _noun(tail, analyzer)
                return
        if operation.method in ("GET", "CALL") and not operation.path.endswith("}"):
            self._by_route.setdefault((entry.service, _route(operation.path)), position)
            segments = fixed_segments(operation.path)
            nouns = (_noun(words(segment), analyzer) for segment in reversed(segments))
            self._by_noun.setdefault((entry.service, next(filter(None, nouns), ())), []).append(
                position
            )

    def _listings(self, entry: Searchable, parameter: Parameter, noun: Noun) -> list[int]:
        """The collection that the path itself names, then others that need no further id."""
        before = _before(parameter, entry.operation)
        parent = self._by_route.get((entry.service, _route(before))) if before else None
        if parent is not None:
            return [parent]
        at_hand = {name for _, name, _ in PATH_VARIABLE.findall(entry.operation.path)}
        at_hand.discard(parameter.name)
        needs = {
            position: {
                name for _, name, _ in PATH_VARIABLE.findall(self._entries[position].operation.path)
            }
            for position in self._by_noun.get((entry.service, noun), [])[:_MAX_CANDIDATES]
        }
        usable = [position for position in needs if needs[position] <= at_hand]
        return sorted(usable, key=lambda position: -len(needs[position]))

    def _lookups(self, entry: Searchable, noun: Noun) -> list[int]:
        fitting = [
            position
            for position, finds in self.lookups.items()
            if finds in (noun, ()) and self._entries[position].service == entry.service
        ]
        return sorted(fitting, key=lambda position: not self.lookups[position])


def _identified(parameter: Parameter, operation: Operation, analyzer: Analyzer) -> Noun:
    """What a parameter identifies, or nothing if it is no id."""
    spelled = [word for word in words(parameter.name) if not word.isdigit()]
    own = _noun([word for word in spelled if word not in _ID_WORDS], analyzer)
    is_id = bool(spelled) and spelled[-1] in _ID_WORDS
    segments = fixed_segments(_before(parameter, operation).rpartition("/")[2])
    if not segments:
        return own if is_id else ()
    collection = _noun(words(segments[-1]), analyzer)
    names_member = spelled[-1:] in (["name"], ["number"]) or not set(own).isdisjoint(collection)
    return collection if is_id or names_member else ()


def _before(parameter: Parameter, operation: Operation) -> str:
    """The path up to the parameter, if it is a segment of it."""
    before, found, _ = operation.path.partition(f"/{{{parameter.name}}}")
    return before if found else ""


def _noun(spelled: list[str], analyzer: Analyzer) -> Noun:
    return analyzer.terms(" ".join(word for word in spelled if word not in _LISTING_WORDS))


def _route(path: str) -> str:
    return _VARIABLE_SEGMENT.sub("/{}", path).rstrip("/")
