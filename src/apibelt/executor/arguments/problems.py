"""Tells when a list of a value's faults would be too long to make.

The validator explains a failed union by the faults of every branch, so unions within unions
multiply. Only its yes or no stays quick.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from apibelt.converters.tools.signature import Signature
from apibelt.core import json
from apibelt.core.errors import Refusal, did_you_mean
from apibelt.core.json import JsonObject, as_object
from apibelt.core.text import clip
from apibelt.openapi.schemas.navigate import fields_of

_ASK = "If a required value is not known, ask the user for it; do not make one up."

Problem = tuple[tuple[str | int, ...], str]

_MAX_READINGS = 2000


class Invalid(Refusal):
    def __init__(self, problems: list[Problem]) -> None:
        lines = [f"- {_dotted(path) or 'arguments'}: {problem}" for path, problem in problems]
        advice = [_ASK] * any(problem.startswith("is required") for _, problem in problems)
        super().__init__(
            "\n".join(["Nothing was sent: the arguments are not valid.", *lines, *advice])
        )
        self.fields = [_dotted(path) for path, _ in problems]


class Explainer:
    def __init__(self, signature: Signature) -> None:
        self._signature = signature

    def explain(self, error: Any) -> Iterator[Problem]:
        """The problems behind one of the validator's errors."""
        path, kind, value = tuple(error.instance_path), error.kind.name, error.instance
        if kind == "anyOf":
            yield from self._explain_choice(error)
        elif kind == "required":
            name = error.kind.property
            given = [key for key in value if path or key not in self._signature.offered]
            slip = did_you_mean(name, given).replace("Did you mean", "Is it misspelt as")
            yield (*path, name), f"is required.{slip}{self._needs(path, name)}"
        elif kind == "additionalProperties":
            for name in error.kind.unexpected:
                yield (*path, clip(name, 80)), self._why_unknown(path, name)
        elif kind == "enum":
            yield path, _wrong_value(error.kind.options, value)
        elif kind == "type":
            yield path, _wrong_type(error.kind.types, value)
        else:
            yield path, f"{clip(error.message, 300)} (got {_brief(value)})."

    def _explain_choice(self, error: Any) -> Iterator[Problem]:
        """The problems of the alternative that comes closest."""
        path = tuple(error.instance_path)
        wanted: list[str] = []
        close = []
        for branch in error.kind.context:
            if types := _types_wanted(branch, path):
                wanted += types
            elif branch:
                close.append(branch)
        if not close:
            yield path, _wrong_type(wanted, error.instance)
            return
        close.sort(key=_distance)
        if tag := next(filter(_is_wrong_tag, close[0]), None):  # then it names no alternative
            alike = (
                each
                for branch in close
                for each in branch
                if each.instance_path == tag.instance_path
            )
            options = [
                option for each in filter(_is_wrong_tag, alike) for option in each.kind.options
            ]
            yield tuple(tag.instance_path), _wrong_value(options, tag.instance)
            return
        ties = [branch for branch in close[1:4] if _distance(branch) == _distance(close[0])]
        for each in close[0]:
            yield from self.explain(each)
        for branch in ties:
            for where, problem in islice(self.explain(branch[0]), 1):
                yield where, f"or else, {problem}"

    def _why_unknown(self, path: tuple[Any, ...], name: str) -> str:
        fields, read = self._fields_at(path), self._signature.schemas.read
        if "readOnly" in read(fields.get(name)):
            return "is read-only; leave it out."
        names = [key for key, node in fields.items() if "readOnly" not in read(node)]
        listed = f" Known names: {clip(', '.join(names), 400) or 'none'}."
        return f"is not a known name.{did_you_mean(name, names) or listed}"

    def _needs(self, path: tuple[Any, ...], name: str) -> str:
        read = self._signature.schemas.read
        missing = read(self._fields_at(path).get(name))
        fields = missing.get("properties", {})
        needed = [
            key for key in missing.get("required", ()) if "readOnly" not in read(fields.get(key))
        ]
        return f" It needs {clip(', '.join(needed), 200)}." if needed else ""

    def _fields_at(self, path: tuple[Any, ...]) -> JsonObject:
        schemas, fields = self._signature.schemas, self._signature.offered
        schema: JsonObject = {}
        for step in path:
            schema = schemas.read(
                schema.get("items") if isinstance(step, int) else fields.get(step)
            )
            fields = {name: nodes[0] for name, nodes in fields_of(schema, schemas).items()}
        return fields


def _types_wanted(errors: list[Any], path: tuple[Any, ...]) -> list[str]:
    wrong = (each for each in errors if each.kind.name == "type")
    return [name for each in wrong if tuple(each.instance_path) == path for name in each.kind.types]


def _wrong_type(wanted: list[str], value: object) -> str:
    return f"must be {' or '.join(dict.fromkeys(wanted))}, not {_brief(value)}."


def _wrong_value(options: list[Any], value: Any) -> str:
    near = did_you_mean(value, filter(_is_text, options)) if _is_text(value) else ""
    return f"must be one of {clip(json.dumps(options), 600)}, not {_brief(value)}.{near}"


def _is_wrong_tag(error: Any) -> bool:
    return bool(error.kind.name == "enum" and error.schema_path[-4:-3] == ["else"])


def _distance(errors: list[Any]) -> tuple[int, int, int]:
    """A wrong tag, and less surely any wrong enum, marks another alternative."""
    tags = sum(map(_is_wrong_tag, errors))
    return tags, sum(error.kind.name in ("enum", "not") for error in errors), len(errors)


def _dotted(path: tuple[str | int, ...]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]


def _brief(value: object) -> str:
    """Never quoted in part: the start of a secret would slip past masking."""
    text = json.dumps(value)
    return text if len(text) <= 200 else f"a value of {len(text):,} characters"


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def has_too_many_readings(root: JsonObject, arguments: JsonObject) -> bool:
    """Whether the validator would go over any one part of the arguments in very many ways."""
    pending: list[tuple[list[Any], Any]] = [([root], arguments)]
    while pending:
        schemas, value = pending.pop()
        for schema in schemas:  # grows as it is walked
            schemas += _alternatives(as_object(schema), value, root["$defs"])
            if len(schemas) > _MAX_READINGS:
                return True
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(member, dict | list):
                inner = (each for schema in schemas for each in _members(as_object(schema), key))
                pending.append((list(filter(None, inner)), member))
    return False


def _alternatives(schema: JsonObject, value: Any, definitions: JsonObject) -> Iterator[Any]:
    if "$ref" in schema:
        yield definitions[schema["$ref"].rpartition("/")[2]]
    yield from schema.get("anyOf", ())
    yield from schema.get("allOf", ())
    yield from schema.get("dependentSchemas", {}).values()
    if "else" in schema:
        yield schema["else"]
    if "then" in schema and not _has_wrong_tag(as_object(schema.get("if")), as_object(value)):
        yield schema["then"]


def _has_wrong_tag(condition: JsonObject, value: JsonObject) -> bool:
    tags = condition.get("properties", {}).items()
    return any(
        name in value and value[name] not in tag.get("enum", [value[name]]) for name, tag in tags
    )


def _members(schema: JsonObject, key: str | int) -> list[Any]:
    """Each schema that may apply to a member."""
    if isinstance(key, int):
        return [*schema.get("prefixItems", ())[key : key + 1], schema.get("items")]
    own = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
    return [own, *schema.get("patternProperties", {}).values()]
