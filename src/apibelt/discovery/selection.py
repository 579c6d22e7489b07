"""Checks the names in rules and filters. A misspelt one would silently switch off a safeguard."""

from apibelt.converters.tools.tool import Tool
from apibelt.core.concurrency import collector_paused
from apibelt.core.errors import Error, did_you_mean
from apibelt.core.rules import matches
from apibelt.discovery.service import Selection, Service

_SAFEGUARDS = {"risk", "fixed", "allowed", "own_credentials"}

Labelled = tuple[Service, Tool, list[str]]
Misfit = tuple[Error, set[Service]]
"""What is wrong with a rule whose arguments do not fit, and the services that it matches."""


@collector_paused()
def check_patterns(services: list[Service], selection: Selection) -> None:
    labelled = _labelled(services)
    labels = {label for *_, own in labelled for label in own}
    for pattern in selection.patterns:
        if pattern not in labels and not _has_wildcard(pattern):
            raise Error(
                f"{pattern!r} matches no tool, tag or route.{did_you_mean(pattern, labels)}"
            )
    for error, _ in _misfits(labelled, selection):
        raise error


@collector_paused()
def misfitting_rules(services: list[Service], selection: Selection) -> list[Misfit]:
    return _misfits(_labelled(services), selection)


def _labelled(services: list[Service]) -> list[Labelled]:
    return [(each, tool, each.labels(tool)) for each in services for tool in each.all_tools]


def _misfits(labelled: list[Labelled], selection: Selection) -> list[Misfit]:
    misfits = []
    for pattern, settings in selection.rules.settings.items():
        matched = [(each, tool) for each, tool, own in labelled if matches([pattern], own)]
        try:
            for key in ("fixed", "allowed", "aliases"):
                for name in settings.get(key, ()) if matched else ():
                    _check_argument([tool for _, tool in matched], name, pattern)
            for service, tool in matched if settings.get("merge") else ():
                _check_merge(service, tool, pattern)
        except Error as error:
            misfits.append((error, {service for service, _ in matched}))
    return misfits


def _check_argument(tools: list[Tool], name: str, pattern: str) -> None:
    if not any(tool.signature.path_to(name) for tool in tools if not tool.problem):
        known = [
            each for tool in tools[:50] if not tool.problem for each in tool.signature.parameters
        ]
        raise Error(
            f"The rule for {pattern!r} names no argument {name!r}.{did_you_mean(name, known)}"
        )


def _check_merge(service: Service, tool: Tool, pattern: str) -> None:
    if merge := tool.rule.merge:
        bulk = service.bulk_tool(merge.into)
        if bulk is None or tool.risk != "read":
            raise Error(f"To merge {tool.name} into {merge.into}, both must exist and be reads.")
        _check_argument([tool], merge.argument, pattern)
        _check_argument([bulk], merge.list_argument, pattern)


def check_still_apply(new: Service, old: Service, selection: Selection) -> None:
    """A new version must not slip out of an exclusion or a rule by renaming something."""
    excluded = selection.exclude if isinstance(selection.exclude, list) else []
    rules = selection.rules.settings
    guards = excluded + [pattern for pattern in rules if rules[pattern].keys() & _SAFEGUARDS]
    if not guards:
        return
    by_route = {(tool.method, tool.path): tool for tool in old.all_tools}
    by_id = {tool.operation.id: tool for tool in old.all_tools if tool.operation.id}
    for tool in new.tools.values():
        before = by_route.get((tool.method, tool.path)) or by_id.get(tool.operation.id)
        if before is None:
            continue
        was, now = old.labels(before), new.labels(tool)
        lost = [
            each
            for each in guards
            if was != now and matches([each], was) and not matches([each], now)
        ]
        for name in (*before.rule.fixed, *before.rule.allowed):
            lost += [name] if _was_renamed(name, tool, before) else []
        if lost:
            route = f"{tool.method} {tool.path}"
            raise Error(f"{lost[0]!r} no longer applies to {route}; update the options")


def _was_renamed(argument: str, new: Tool, old: Tool) -> bool:
    if new.problem or old.problem or new.signature.path_to(argument):
        return False
    path = old.signature.path_to(argument)
    has_others = new.signature.parameters.keys() - old.signature.parameters.keys()
    return bool(path and (has_others or len(path) > 1))


def _has_wildcard(pattern: str) -> bool:
    return not set(pattern).isdisjoint("*?[")
