"""Checks the names in rules and filters. A misspelt one would silently switch off a safeguard."""

from apibelt.converters.tool import Tool
from apibelt.core.errors import Error, did_you_mean
from apibelt.core.rules import matches
from apibelt.toolbox.service import Selection, Service


def check_patterns(services: list[Service], selection: Selection) -> None:
    labelled = [(each, tool, each.labels(tool)) for each in services for tool in each.all_tools]
    labels = {label for *_, own in labelled for label in own}
    for pattern in selection.patterns:
        if pattern not in labels and not set(pattern) & set("*?["):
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
