"""Makes up a value that is likely to fit a JSON Schema. The caller checks that it does."""

import math
import re
import string
import warnings
from re import _parser as regex

from apibelt.openapi.schemas.navigate import FILE

MAX_DEPTH = 12
LONGEST = 2000

_CHARACTERS = string.ascii_letters + string.digits + "-_:/+=@ ."
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s"}
# A file in place of base64 text would not arrive as it was given.
_NEVER_CHOSEN = ({"type": "null"}, FILE)


class Values:
    def __init__(self, root, chance, optional_share):
        self._definitions = root.get("$defs", {})
        self._chance = chance
        self._optional_share = optional_share

    def of(self, schema, depth=0):
        schema = self._flat(schema)
        if "enum" in schema:
            return self._chance.choice([v for v in schema["enum"] if v is not None] or [None])
        declared = schema.get("type", "object" if "required" in schema else "string")
        kind = declared if isinstance(declared, str) else min(declared, key="null".__eq__)
        if depth > MAX_DEPTH or kind == "null":
            return None
        if kind == "object":
            return self._object(schema, depth + 1)
        if kind == "array":
            wanted = max(schema.get("minItems", 0), self._chance.randint(1, 2) * (depth < 5))
            count = min(wanted, schema.get("maxItems", wanted), 100)
            return [self.of(schema.get("items", {}), depth + 1) for _ in range(count)]
        if kind == "string":
            return self._text(schema)
        return self._chance.random() < 0.5 if kind == "boolean" else self._number(schema, kind)

    def _flat(self, schema):
        """One schema without references or alternatives."""
        flat, pending = {}, [schema]
        for part in pending:
            if not isinstance(part, dict) or len(pending) > 100:
                continue
            pending += [self._definitions[part["$ref"].split("/")[-1]]] if "$ref" in part else []
            choices = [each for each in part.get("anyOf", ()) if each not in _NEVER_CHOSEN]
            pending += [*part.get("allOf", ()), *self._chance.sample(choices, bool(choices))]
            pending += [part["then"]] if "then" in part and part["if"] == part.get("else") else []
            for key, value in part.items():
                if key == "properties":
                    old = flat.get(key, {})
                    value = old | {n: {"allOf": [old.get(n, {}), v]} for n, v in value.items()}
                flat[key] = flat.get(key, []) + value if key == "required" else value
        return flat

    def _object(self, schema, depth):
        fields, share = schema.get("properties", {}), self._optional_share ** max(depth - 1, 1)
        if fields.keys() == FILE["properties"].keys():
            return {"filename": "a.txt", "text": "content"}
        names = [*schema.get("required", ()), *(n for n in fields if self._chance.random() < share)]
        spare = [*fields, *(f"key{n}" for n in range(9))]
        names += spare[: schema.get("minProperties", 0)]
        others = schema.get("additionalProperties", {})
        return {name: self.of(fields.get(name, others), depth) for name in dict.fromkeys(names)}

    def _number(self, schema, kind):
        step = schema.get("multipleOf", 1)
        low = max(schema.get("minimum", -math.inf), schema.get("exclusiveMinimum", -math.inf) + 1)
        high = min(schema.get("maximum", math.inf), schema.get("exclusiveMaximum", math.inf) - 1)
        if low > high:
            return (low + high) / 2
        number = min(max(self._chance.randint(1, 99), low), high)
        number = math.ceil(number / step) * step if kind == "integer" or step != 1 else number
        return int(number) if number == int(number) else number

    def _text(self, schema):
        least, most = min(schema.get("minLength", 1), LONGEST), schema.get("maxLength", LONGEST)
        if not (pattern := schema.get("pattern") or schema.get("backtrackingPattern")):
            word = "".join(self._chance.choices(string.ascii_lowercase, k=max(least, 3)))
            return (word + self._chance.choice(["", " x", "&x=1", "/x", "+%"]))[:most]
        try:
            with warnings.catch_warnings(action="ignore"):
                parsed = regex.parse(re.sub(r"\\p\{\w+\}", "a", pattern))
        except (re.error, OverflowError):
            return "a" * least
        texts = [self._matching(parsed, length) for length in (1, 3, least // 2, least)]
        return next((text for text in texts if least <= len(text) <= most), texts[0])

    def _matching(self, parsed, length):
        text = ""
        for code, value in parsed:
            if code.name == "LITERAL":
                text += chr(value)
            elif code.name in ("ANY", "NOT_LITERAL"):
                text += "q"
            elif code.name == "IN":
                text += self._chance.choice([c for c in _CHARACTERS if _is_in(c, value)][:9] or "q")
            elif code.name == "BRANCH":
                text += self._matching(self._chance.choice(value[1]), length)
            elif code.name == "SUBPATTERN":
                text += self._matching(value[3], length)
            elif code.name.endswith("_REPEAT"):
                count = min(max(value[0], min(length, value[1])), LONGEST)
                text += "".join(self._matching(value[2], 1) for _ in range(count))
        return text


def _is_in(character, members):
    def holds(code, value):
        if code.name == "CATEGORY":
            found = re.match(_CATEGORIES[value.name.rpartition("_")[2]], character)
            return bool(found) != ("_NOT_" in value.name)
        return (
            value[0] <= ord(character) <= value[1]
            if code.name == "RANGE"
            else value == ord(character)
        )

    return any(holds(*member) for member in members) != (members[0][0].name == "NEGATE")
