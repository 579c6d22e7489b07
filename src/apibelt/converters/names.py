"""Tool names: legal for every provider, readable, and independent of the operations' order."""

import re
from collections import Counter
from collections.abc import Mapping

from apibelt.core.prose import slug
from apibelt.openapi.document import Operation
from apibelt.openapi.naming import mark, shorten

BUILT_IN_NAMES = frozenset({"read_result", "search_tools", "describe_tool", "call_tool"})
LEGAL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}")

_THREE_LETTERS = re.compile(r"(?:[^a-zA-Z]*+[a-zA-Z]){3}")

OperationKey = tuple[str, str, str]


def key_of(operation: Operation) -> OperationKey:
    return operation.method, operation.path, operation.id


def name_tools(
    operations: list[Operation], prefix: str, earlier: Mapping[OperationKey, str]
) -> list[str]:
    """A name for each operation. Those in `earlier` keep theirs, whatever has joined them."""
    names = [earlier.get(key_of(each)) or _fit(prefix + _base(each)) for each in operations]
    for suffix in (_method, _from_path, _digest):
        uses = Counter(names)
        if len(uses) == len(names) and BUILT_IN_NAMES.isdisjoint(uses):
            break
        claims = [
            _claim(each, name, prefix, earlier)
            for each, name in zip(operations, names, strict=True)
        ]
        strengths = Counter(zip(names, claims, strict=True))
        for index, (name, claim) in enumerate(zip(list(names), claims, strict=True)):
            is_best = claim and strengths[name, claim] == 1 and not strengths[name, claim + 1]
            if name in BUILT_IN_NAMES and claim < 2:
                names[index] = f"{name}_api"
            elif uses[name] > 1 and not is_best:
                names[index] = _fit(prefix + suffix(operations[index]))
    return names


def _claim(
    operation: Operation, name: str, prefix: str, earlier: Mapping[OperationKey, str]
) -> int:
    """How good a right an operation has to a contested name."""
    return 2 if key_of(operation) in earlier else int(name == prefix + operation.id)


def _base(operation: Operation) -> str:
    if LEGAL_NAME.fullmatch(operation.id):
        return operation.id
    name = slug(operation.id)
    if not _THREE_LETTERS.match(name):
        return _route(operation)
    return name if name[0].isalpha() else f"{slug(operation.method).lower()}_{name}"


def _route(operation: Operation) -> str:
    path = re.sub(r"\{([^{}]*)\}", r"by_\1", operation.path)
    return f"{slug(operation.method).lower() or 'call'}_{slug(path) or 'root'}"


def _method(operation: Operation) -> str:
    return (
        f"{_base(operation)}_{slug(operation.method).lower()}"
        if operation.id
        else _route(operation)
    )


def _from_path(operation: Operation) -> str:
    base, route = _base(operation), _route(operation)
    return route if base == route else f"{base}_{route}"


def _digest(operation: Operation) -> str:
    return f"{_base(operation)}_{mark(f'{operation.method} {operation.path}')}"


def _fit(name: str) -> str:
    return shorten(name if name[0].isalpha() or name[0] == "_" else f"_{name}", name)
