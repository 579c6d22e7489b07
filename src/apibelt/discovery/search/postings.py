"""Sums term strengths over a whole catalogue without a Python loop over the catalogue.

A common term is kept as one big integer with a 16-bit lane for each entry, so a single
multiplication and addition scores it for every entry at once.
"""

import math
import sys
from array import array
from collections.abc import Iterable, Mapping

_FULL_STRENGTH = 63
_WEIGHT_BUDGET = 0xFFFF // _FULL_STRENGTH  # shared by a query's terms, so no lane overflows
_PACKED_FROM = 300
_HIGH_BYTES = slice(sys.byteorder == "little", None, 2)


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
