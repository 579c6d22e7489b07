"""Checks arguments against the whole schema, and says what is wrong in words a model can act on."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import jsonschema_rs

from apibelt.core import jsontext
from apibelt.core.errors import Refusal, did_you_mean
from apibelt.core.jsontext import JsonObject
from apibelt.core.prose import clip
from apibelt.core.secrets import Secrets
from apibelt.executor.mending import MAX_ARGUMENT_NESTING, apply_alias, mend
from apibelt.executor.passwords import passwords_in
from apibelt.executor.unions import has_too_many_readings
from apibelt.openapi.choices import fields_of
from apibelt.openapi.keywords import depth_of
from apibelt.openapi.signature import Signature
from apibelt.openapi.whole import WholeSchema

_MAX_PROBLEMS = 12
# Valid arguments may still hold a null to drop, or an integer that is written 5.0 or 5e3.
_MAY_NEED_MENDING = re.compile(rb"null|\.0|\d[eE]|\d{16}\.")
_ASK = "If a required value is not known, ask the user for it; do not make one up."

Problem = tuple[tuple[str | int, ...], str]


class Invalid(Refusal):
    def __init__(self, problems: list[Problem]) -> None:
        lines = [f"- {_dotted(path) or 'arguments'}: {problem}" for path, problem in problems]
        advice = [_ASK] * any(problem.startswith("is required") for _, problem in problems)
        super().__init__(
            "\n".join(["Nothing was sent: the arguments are not valid.", *lines, *advice])
        )
        self.fields = [_dotted(path) for path, _ in problems]


class _Compiled(NamedTuple):
    check: jsonschema_rs.Validator
    root: JsonObject
    levels: int


class Validator:
    def __init__(self, signature: Signature, aliases: dict[str, Any]) -> None:
        self._signature = signature
        places = ((signature.path_to(name), alias) for name, alias in aliases.items())
        self._aliases = [(path, alias) for path, alias in places if path]
        self._compiled: _Compiled | None = None

    def check(
        self, arguments: JsonObject, text: bytes, with_aliases: bool
    ) -> tuple[JsonObject, JsonObject]:
        """The arguments as mended, and as translated by the aliases. Raises `Invalid`."""
        is_clean = not self._aliases and not _MAY_NEED_MENDING.search(text)
        if is_clean and self._covering(arguments).check.is_valid(arguments):
            return arguments, arguments
        mended = mend(arguments, self._signature)
        translated = self._translate(mended) if with_aliases else mended
        compiled = self._covering(translated)
        if compiled.check.is_valid(translated):
            return mended, translated
        if not self._aliases and self._covering(arguments).check.is_valid(arguments):
            return arguments, arguments
        if has_too_many_readings(compiled.root, translated):
            raise Invalid(
                [((), "fit none of the nested alternatives. Check the innermost values.")]
            )
        found = (
            each
            for error in compiled.check.iter_errors(translated)
            for each in self._explain(error)
        )
        problems = list(dict.fromkeys(islice(found, _MAX_PROBLEMS)))
        passwords = passwords_in(translated, self._signature)
        # A word is masked only in its quotes, since "red" is also a part of "required".
        hidden = Secrets((f'"{p}"' if p.isalpha() else p for p in passwords), least_length=3)
        raise Invalid([(path, hidden.mask(problem)) for path, problem in problems])

    def _covering(self, arguments: JsonObject) -> _Compiled:
        """A validator that reaches as deep as these arguments do."""
        known = self._compiled
        if known and known.levels >= MAX_ARGUMENT_NESTING:
            return known
        levels = depth_of(arguments, MAX_ARGUMENT_NESTING, (dict,))
        if not known or known.levels < levels:
            whole = WholeSchema(self._signature, levels)
            check = jsonschema_rs.Draft202012Validator(
                whole.root, validate_formats=False, offline=True, mask="it"
            )
            levels = MAX_ARGUMENT_NESTING if whole.is_complete else levels
            known = self._compiled = _Compiled(check, whole.root, levels)
        return known

    def _translate(self, arguments: JsonObject) -> JsonObject:
        for path, alias in self._aliases:
            try:
                translated = jsontext.copy(apply_alias(arguments, path, alias))
            except Exception as error:
                raise Invalid(
                    [(path, f"could not be converted ({clip(str(error), 200)})")]
                ) from None
            arguments = mend(translated, self._signature)
        return arguments

    def _explain(self, error: Any) -> Iterator[Problem]:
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
            yield from self._explain(each)
        for branch in ties:
            for where, problem in islice(self._explain(branch[0]), 1):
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
    return f"must be one of {clip(jsontext.dumps(options), 600)}, not {_brief(value)}.{near}"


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
    text = jsontext.dumps(value)
    return text if len(text) <= 200 else f"a value of {len(text):,} characters"


def _is_text(value: object) -> bool:
    return isinstance(value, str)
