"""The validator's view of a tool's arguments: every constraint, and no annotations."""

import heapq
from typing import Any

from apibelt.converters.tools.signature import Signature
from apibelt.core.json import JsonObject
from apibelt.openapi.schemas.expand import NESTING, Expansion, beside, or_null
from apibelt.openapi.schemas.navigate import tags_of
from apibelt.openapi.schemas.reader import SchemaId

MAX_SCHEMAS = 200_000
MAX_STEPS_DOWN = 200

_MAX_INLINE_NESTING = 30


class WholeSchema(Expansion):
    """Covers the values that lie in at most `levels` objects below an argument.

    In a large document one body can lead to thousands of schemas, of which a call meets a few.
    """

    def __init__(self, signature: Signature, levels: int) -> None:
        super().__init__(signature.schemas)
        self.is_complete = True
        """Whether it covers every level."""
        self._levels = levels
        self._count = self._nesting = self._steps = 0
        self._pending: list[tuple[int, int, int, SchemaId, JsonObject]] = []
        self._fitted: dict[tuple[Any, ...], SchemaId] = {}
        fields = {name: self.write(schema, 0, True) for name, schema in signature.offered.items()}
        while self._pending:  # the shallowest use of each schema first
            level, self._steps, _, identity, schema = heapq.heappop(self._pending)
            if (name := self.name_of(identity)) not in self.definitions:
                self.definitions[name] = self.structure(schema, level, True)
        self.root = {"type": "object", "properties": fields, "additionalProperties": False}
        self.root |= {"required": signature.required, "$defs": self.definitions}

    def keeps_pattern(self, pattern: str) -> bool:
        return self.schemas.compiles(pattern)

    def fit_branch(self, branch: JsonObject, parent: JsonObject) -> JsonObject:
        fitted = beside(parent, branch, self.schemas)
        if fitted is not branch and (identity := branch.get("identity")):
            key = identity, *((name, id(node)) for name, node in fitted["properties"].items())
            fitted["identity"] = self._fitted.setdefault(key, SchemaId(identity.reference))
        return fitted

    def write(self, schema: JsonObject, level: int, required: bool) -> JsonObject:
        self._count += 1
        steps = self._steps + self._nesting
        if level > self._levels:
            self.is_complete = False
            return {}
        if self._count > MAX_SCHEMAS or steps > MAX_STEPS_DOWN:
            self.losses += 1
            return {}
        identity = schema.get("identity")
        if self._nesting > _MAX_INLINE_NESTING:
            identity = identity or SchemaId("Nested")
        if identity and not NESTING.isdisjoint(schema):
            heapq.heappush(self._pending, (level, steps + 1, self._count, identity, schema))
            written = self.reference_to(identity)
        else:
            self._nesting += 1
            written = self.structure(schema, level, required)
            self._nesting -= 1
        return or_null(written) if "nullable" in schema else written

    def structure(self, schema: JsonObject, level: int, required: bool) -> JsonObject:
        written = super().structure(schema, level, required)
        if len(written.get("anyOf", ())) > 1:
            # So that no faults are listed from deep inside a branch that was not meant.
            tagged = zip(written["anyOf"], tags_of(schema, self.schemas), strict=True)
            written["anyOf"] = [
                {"if": {"properties": tags}, "then": branch, "else": {"properties": tags}}
                if branch and tags
                else branch
                for branch, tags in tagged
            ]
        return written
