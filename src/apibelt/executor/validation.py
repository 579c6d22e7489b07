"""Checks arguments against the whole schema, and says what is wrong in words a model can act on."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import jsonschema_rs

from apibelt.core import jsontext
from apibelt.core.errors import Refusal, did_you_mean
from apibelt.core.jsontext import JsonObject
from apibelt.core.prose import clip
from apibelt.core.secrets import Secrets
from apibelt.core.shapes import get_at
from apibelt.executor.mending import apply_alias, mend
from apibelt.executor.passwords import passwords_in
from apibelt.openapi.expansion import NESTING, Expansion, compiles, or_null
from apibelt.openapi.schemas import Identity
from apibelt.openapi.signature import Signature

_MAX_PROBLEMS = 12
_MAX_INLINE_NESTING = 40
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


class Validator:
    def __init__(self, signature: Signature, aliases: dict[str, Any]) -> None:
        self._signature = signature
        places = ((signature.path_to(name), alias) for name, alias in aliases.items())
        self._aliases = [(path, alias) for path, alias in places if path]
        self._compiled = jsonschema_rs.Draft202012Validator(
            whole_schema(signature), validate_formats=False, offline=True, mask="it"
        )

    def check(
        self, arguments: JsonObject, text: bytes, with_aliases: bool
    ) -> tuple[JsonObject, JsonObject]:
        """The arguments as mended, and as translated by the aliases. Raises `Invalid`."""
        try:
            # 5.0 is a valid integer to JSON Schema, but not to many servers.
            is_clean = b".0" not in text and b"null" not in text and not self._aliases
            if is_clean and self._compiled.is_valid(arguments):
                return arguments, arguments
            mended = mend(arguments, self._signature)
            translated = self._translate(mended) if with_aliases else mended
            if self._compiled.is_valid(translated):
                return mended, translated
            if not self._aliases and self._compiled.is_valid(arguments):
                return arguments, arguments
            errors = self._compiled.iter_errors(translated)
            found = (problem for error in errors for problem in self._explain(error))
            problems = list(dict.fromkeys(islice(found, _MAX_PROBLEMS)))
        except (RecursionError, ValueError):
            raise Refusal("Nothing was sent: the arguments are nested too deeply.") from None
        hidden = Secrets(passwords_in(translated, self._signature), least_length=3)
        raise Invalid([(path, hidden.mask(problem)) for path, problem in problems])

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
                yield (*path, clip(name, 80)), f"is not a known name.{self._known(path, name)}"
        elif kind == "enum":
            options = error.kind.options
            near = did_you_mean(value, filter(_is_text, options)) if _is_text(value) else ""
            yield (
                path,
                f"must be one of {clip(jsontext.dumps(options), 600)}, not {_brief(value)}.{near}",
            )
        elif kind == "type":
            yield path, f"must be {' or '.join(error.kind.types)}, not {_brief(value)}."
        else:
            yield path, f"{clip(error.message, 300)} (got {_brief(value)})."

    def _explain_choice(self, error: Any) -> Iterator[Problem]:
        """The problems of the alternative that comes closest."""
        path = tuple(error.instance_path)
        wanted, close = [], []
        for branch in error.kind.context:
            wrong = [
                each
                for each in branch
                if each.kind.name == "type" and tuple(each.instance_path) == path
            ]
            wanted += [name for each in wrong for name in each.kind.types]
            close += [] if wrong else [branch]
        if not close:
            yield (
                path,
                f"must be {' or '.join(dict.fromkeys(wanted))}, not {_brief(error.instance)}.",
            )
            return
        close.sort(key=_distance)
        ties = [branch for branch in close[1:4] if _distance(branch) == _distance(close[0])]
        for each in close[0]:
            yield from self._explain(each)
        for branch in ties:
            for where, problem in islice(self._explain(branch[0]), 1):
                yield where, f"or else, {problem}"

    def _known(self, path: tuple[Any, ...], name: str) -> str:
        names = list(self._fields_at(path))
        return (
            did_you_mean(name, names) or f" Known names: {clip(', '.join(names), 400) or 'none'}."
        )

    def _needs(self, path: tuple[Any, ...], name: str) -> str:
        missing = self._signature.schemas.read(self._fields_at(path).get(name))
        return (
            f" It needs {clip(', '.join(missing['required']), 200)}."
            if missing.get("required")
            else ""
        )

    def _fields_at(self, path: tuple[Any, ...]) -> JsonObject:
        schema: JsonObject = {"properties": self._signature.offered}
        for step in path:
            inner = (
                schema.get("items")
                if isinstance(step, int)
                else get_at(schema, ("properties", step))
            )
            schema = self._signature.schemas.read(inner)
        fields: JsonObject = schema.get("properties", {})
        return fields


def whole_schema(signature: Signature) -> JsonObject:
    """Every constraint on a tool's arguments, with no annotations and nothing left open."""
    view = _WholeView(signature)
    fields = {name: view.write(schema, 0, True) for name, schema in signature.offered.items()}
    for identity, schema in view.pending:  # grows as it is walked
        view.definitions[view.name_of(identity)] = view.structure(schema, 0, True)
    root = {"type": "object", "properties": fields, "additionalProperties": False}
    return root | {"required": signature.required, "$defs": view.definitions}


class _WholeView(Expansion):
    def __init__(self, signature: Signature) -> None:
        super().__init__(signature.schemas)
        self.pending: list[tuple[Identity, JsonObject]] = []
        self._nesting = 0
        self._compiles = lru_cache(maxsize=None)(compiles)

    def keeps_pattern(self, pattern: str) -> bool:
        return self._compiles(pattern)

    def write(self, schema: JsonObject, level: int, required: bool) -> JsonObject:
        identity = schema.get("identity")
        if self._nesting > _MAX_INLINE_NESTING:
            identity = identity or Identity("Nested")
        if identity and not NESTING.isdisjoint(schema):
            if identity not in self._names:
                self.pending.append((identity, schema))
            written = {"$ref": f"#/$defs/{self.name_of(identity)}"}
        else:
            self._nesting += 1
            written = self.structure(schema, level, required)
            self._nesting -= 1
        return or_null(written) if "nullable" in schema else written


def _distance(errors: list[Any]) -> tuple[int, int]:
    """A wrong enum most likely marks another alternative's tag."""
    return sum(error.kind.name in ("enum", "not") for error in errors), len(errors)


def _dotted(path: tuple[str | int, ...]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]


def _brief(value: object) -> str:
    """Never quoted in part: the start of a secret would slip past masking."""
    text = jsontext.dumps(value)
    return text if len(text) <= 200 else f"a value of {len(text):,} characters"


def _is_text(value: object) -> bool:
    return isinstance(value, str)
