"""Reads what an operation is about from the parts of it that are cheap to reach."""

import math
import re
import sys
from array import array
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from apibelt.converters.tools.tool import Tool
from apibelt.core.errors import Error
from apibelt.core.json import as_list, as_object, as_text
from apibelt.core.text import plain
from apibelt.discovery.search.words import Analyzer, family_terms
from apibelt.openapi.document import PATH_VARIABLE, Operation

_FULL_STRENGTH = 63
_WEIGHT_BUDGET = 0xFFFF // _FULL_STRENGTH  # shared by a query's terms, so no lane overflows
_PACKED_FROM = 300
_HIGH_BYTES = slice(sys.byteorder == "little", None, 2)

# Each field's weight, and the number of terms at which it has just that weight. Fixed lengths,
# rather than BM25's averages, keep one huge service from shifting the scores of the others.
_TITLE = (3.0, 4)
_RESOURCE = (2.0, 1)
_PATH = (2.0, 3)
_NAME = (1.0, 4)
_TAGS = (1.0, 2)
_DESCRIPTION = (1.0, 20)
_INPUTS = (0.4, 12)
_OUTPUTS = (0.4, 30)

_LENGTH_EFFECT = 0.6
_SATURATION = 2.0
_DESCRIPTION_CHARS = 600
_SCHEMA_DEPTH = 3
_MAX_OPERATIONS_WITH_SCHEMAS = 2_000
_SENTENCE_END = re.compile(r"\. |。")
_LISTING_SEGMENTS = ("filter", "list", "query")
_VERSION = re.compile(r"v?\d[\w.]*|api|rest")


class Postings:
    def __init__(self, entries: Iterable[Mapping[str, float]]) -> None:
        """Takes, for each entry, how strongly each term describes it, from 0 to 1."""
        self._rare: dict[str, dict[int, int]] = {}
        self._size = 0
        for position, strengths in enumerate(entries):
            self._size += 1
            for term, strength in strengths.items():
                if term not in self._rare:
                    self._rare[term] = {}
                self._rare[term][position] = math.ceil(strength * _FULL_STRENGTH)
        self.rarity = {
            term: math.log(1 + (self._size - len(holders) + 0.5) / (len(holders) + 0.5))
            for term, holders in self._rare.items()
        }
        """BM25's inverse document frequency of every known term."""
        common = [term for term, holders in self._rare.items() if len(holders) >= _PACKED_FROM]
        self._packed = {term: self._pack(self._rare.pop(term)) for term in common}

    def best(self, weights: Mapping[str, float], count: int) -> dict[int, float]:
        """The highest sums of weight times strength, by position. Earlier entries win ties."""
        if not weights:
            return {}
        scale = _WEIGHT_BUDGET / sum(weights.values())
        sums = self._sums({term: int(weight * scale) for term, weight in weights.items()})
        levels = sums.tobytes()[_HIGH_BYTES]
        found: dict[int, float] = {}
        for level in range(0xFF, 0, -1):
            position = levels.find(level)
            while position >= 0:
                found[position] = sums[position] / (scale * _FULL_STRENGTH)
                if len(found) >= count:
                    return found
                position = levels.find(level, position + 1)
        return found

    def _sums(self, weights: dict[str, int]) -> "array[int]":
        total = sum(self._packed[term] * weights[term] for term in weights if term in self._packed)
        sums = array("H", total.to_bytes(2 * self._size, sys.byteorder))
        for term, weight in weights.items():
            for position, strength in self._rare.get(term, {}).items():
                sums[position] += weight * strength
        return sums

    def _pack(self, holders: dict[int, int]) -> int:
        lanes = array("H", bytes(2 * self._size))
        for position, strength in holders.items():
            lanes[position] = strength
        return int.from_bytes(lanes, sys.byteorder)


class Profile(NamedTuple):
    strengths: dict[str, float]
    """BM25F's saturated frequency of each term, from 0 to 1."""
    subjects: tuple[frozenset[str], ...]
    """The terms of the path's end and of the whole path. A request for it tends to cover them."""


def fixed_segments(path: str) -> list[str]:
    """`/v1/users/{id}/keys` has `users` and `keys`."""
    segments = PATH_VARIABLE.sub("", path).split("/")
    return [each for each in segments if each and not _VERSION.fullmatch(each)]


class FieldReader:
    """For one thread only, like its analyzer."""

    def __init__(self, analyzer: Analyzer) -> None:
        self._terms = analyzer.terms
        self._families = family_terms()
        self._schema_names: dict[tuple[int, int], tuple[Any, list[str]]] = {}

    def read(self, entry: Tool) -> Profile:
        operation = entry.operation
        description = plain(operation.description[:_DESCRIPTION_CHARS])
        title = operation.summary[:_DESCRIPTION_CHARS] or _SENTENCE_END.split(description, 1)[0]
        segments = fixed_segments(operation.path)
        if len(segments) > 1 and operation.method == "POST" and segments[-1] in _LISTING_SEGMENTS:
            segments.pop()  # POST /runs/filter is about runs, as GET /runs would be.
        resource = segments[-1] if segments else ""
        inputs, outputs = self._details(operation)
        frequencies: dict[str, float] = {}
        for (weight, usual_length), text in (
            (_TITLE, title),
            (_TITLE, entry.custom_description[:_DESCRIPTION_CHARS]),
            (_RESOURCE, resource),
            (_PATH, " ".join(fixed_segments(operation.path))),
            (_NAME, f"{entry.service} {operation.id or entry.name}"),
            (_TAGS, " ".join(operation.tags)),
            (_DESCRIPTION, description),
            (_INPUTS, " ".join(inputs)),
            (_OUTPUTS, " ".join(outputs)),
        ):
            if terms := set(self._terms(text)):
                weight /= 1 - _LENGTH_EFFECT + _LENGTH_EFFECT * len(terms) / usual_length
                for term in terms:
                    frequencies[term] = frequencies.get(term, 0) + weight
        strengths = {term: count / (count + _SATURATION) for term, count in frequencies.items()}
        for term in strengths.keys() & self._families.keys():
            family = self._families[term]
            strengths[family] = max(strengths.get(family, 0), strengths[term])
        subjects = (frozenset(self._terms(text)) for text in (resource, " ".join(segments)))
        return Profile(strengths, tuple(filter(None, subjects)))

    def _details(self, operation: Operation) -> tuple[list[str], list[str]]:
        """The names of what goes in and comes out. In a huge document they would cost seconds."""
        inputs: list[str] = []
        outputs: list[str] = []
        if len(operation.document.operations) <= _MAX_OPERATIONS_WITH_SCHEMAS:
            with suppress(Error):
                for parameter in operation.inputs.parameters:
                    inputs += [parameter.name, *self._names_in(operation, parameter.schema)]
                if body := operation.inputs.body:
                    inputs += self._names_in(operation, body.schema)
                if operation.method == "GET":
                    outputs = self._names_in(operation, operation.success_schema)
        return inputs, outputs

    def _names_in(self, operation: Operation, node: Any, depth: int = _SCHEMA_DEPTH) -> list[str]:
        """The allowed values and top-level fields of a schema, or of the items that it lists."""
        schema = as_object(operation.document.references.follow(node))
        if not schema or not depth:
            return []
        key = id(schema), depth
        if key not in self._schema_names:
            names = [*as_object(schema.get("properties")), *as_list(schema.get("enum"))]
            for part in (schema.get("items"), *as_list(schema.get("allOf"))):
                names += self._names_in(operation, part, depth - 1)
            # Holding the schema keeps its id from being reused.
            self._schema_names[key] = schema, list(dict.fromkeys(map(as_text, names)))
        return self._schema_names[key][1]
