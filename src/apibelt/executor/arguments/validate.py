"""Checks arguments against the whole schema."""

import re
from itertools import chain, islice
from typing import Any, NamedTuple

import jsonschema_rs

from apibelt.converters.tools.signature import Signature
from apibelt.core import json
from apibelt.core.json import JsonObject
from apibelt.core.secrets import Secrets
from apibelt.core.text import clip
from apibelt.executor.arguments.parse import MAX_ARGUMENT_NESTING
from apibelt.executor.arguments.problems import Explainer, Invalid, has_too_many_readings
from apibelt.executor.arguments.redact import passwords_in
from apibelt.executor.arguments.repair import apply_alias, mend
from apibelt.executor.arguments.schema import WholeSchema
from apibelt.openapi.schemas.keywords import depth_of

_MAX_PROBLEMS = 12
# Valid arguments may still hold a null to drop, or an integer that is written 5.0 or 5e3.
_MAY_NEED_MENDING = re.compile(rb"null|\.0|\d[eE]|\d{16}\.")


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
        errors = compiled.check.iter_errors(translated)
        found = chain.from_iterable(map(Explainer(self._signature).explain, errors))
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
                translated = json.copy(apply_alias(arguments, path, alias))
            except Exception as error:
                raise Invalid(
                    [(path, f"could not be converted ({clip(str(error), 200)})")]
                ) from None
            arguments = mend(translated, self._signature)
        return arguments
