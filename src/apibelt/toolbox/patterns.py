"""Checks the names in rules and filters. A misspelt one would silently switch off a safeguard."""

from apibelt.converters.tool import Tool
from apibelt.core.collector import collector_paused
from apibelt.core.errors import Error, did_you_mean
from apibelt.core.rules import matches
from apibelt.toolbox.service import Selection, Service


@collector_paused()
def check_patterns(services: list[Service], selection: Selection) -> None:
    labelled = [(each, tool, each.labels(tool)) for each in services for tool in each.all_tools]
    labels = {label for *_, own in labelled for label in own}
    for pattern in selection.patterns:
        if pattern not in labels and not _has_wildcard(pattern):
            raise Error(
                f"{pattern!r} matches no tool, tag or route.{did_you_mean(pattern, labels)}"
            )
    for pattern, settings in selection.rules.settings.items():
        matched = [(each, tool) for each, tool, own in labelled if matches([pattern], own)]
        for key in ("fixed", "allowed", "aliases"):
            for name in settings.get(key, ()) if matched else ():
                _check_argument([tool for _, tool in matched], name, pattern)
        for service, tool in matched if settings.get("merge") else ():
            _check_merge(service, tool, pattern)


def _check_argument(tools: list[Tool], name: str, pattern: str) -> None:
    if not any(tool.signature.path_to(name) for tool in tools if not tool.fault):
        known = [
            each for tool in tools[:50] if not tool.fault for each in tool.signature.parameters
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
    names = [each for each in (*excluded, *selection.rules.settings) if not _has_wildcard(each)]
    if not (names or selection.rules.settings):
        return
    earlier = {(tool.method, tool.path): tool for tool in old.all_tools}
    for tool in new.tools.values():
        if (before := earlier.get((tool.method, tool.path))) is None or tool.fault:
            continue
        own_names = set(old.labels(before)[:3]) - set(new.labels(tool))
        lost = [each for each in names if each in own_names]
        for name in () if before.fault else (*before.rule.fixed, *before.rule.allowed):
            was_set = before.signature.path_to(name) and not tool.signature.path_to(name)
            has_new = tool.signature.parameters.keys() - before.signature.parameters.keys()
            lost += [name] if was_set and (has_new or "." in name) else []
        if lost:
            raise Error(
                f"{lost[0]!r} no longer applies to {tool.method} {tool.path}; update the options"
            )


def _has_wildcard(pattern: str) -> bool:
    return not set(pattern).isdisjoint("*?[")
