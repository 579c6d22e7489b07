"""Documents repeat themselves, so the views of one document's schemas share their work."""

from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from apibelt.core import jsontext
from apibelt.core.jsontext import JsonObject
from apibelt.openapi.schemas import MERGED, Identity, Schemas

Key = tuple[object, ...]


class Piece(Struct):
    """A schema as it was written, and what writing it did to its view."""

    schema: JsonObject
    """Held, so that its id is never reused."""
    written: JsonObject | None
    """None if the budget ran out on the way."""
    spent: int
    losses: int
    identities: list[Identity]


@dataclass
class Memory:
    schemas: Schemas
    pieces: dict[Key, Piece] = field(default_factory=dict)
    texts: dict[Key, str] = field(default_factory=dict)
    patterns: dict[str, bool] = field(default_factory=dict)
    _by_text: dict[bytes, JsonObject] = field(default_factory=dict)

    def read(self, node: Any) -> JsonObject:
        """One and the same result for nodes that are written alike."""
        if type(node) is not dict or MERGED in node:
            return self.schemas.read(node)
        text = jsontext.encode(node)
        if (schema := self._by_text.get(text)) is None:
            schema = self._by_text[text] = self.schemas.read(node)
        return schema
