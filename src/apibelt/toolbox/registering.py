"""Makes a service of what `Toolbox.register` is given."""

from collections.abc import Mapping
from typing import Any

from apibelt.converters.names import LEGAL_NAME
from apibelt.core.errors import Error
from apibelt.core.jsontext import JsonObject
from apibelt.core.rules import Rules
from apibelt.discovery import registered
from apibelt.executor.access import Access
from apibelt.executor.job import Caller
from apibelt.net.http import Http
from apibelt.toolbox.patterns import check_patterns
from apibelt.toolbox.service import Selection, Service


def registered_service(what: tuple[Any, ...], options: dict[str, Any], http: Http) -> Service:
    """Options that do not describe the tool or its access are the settings of its rule."""
    given = {_role(each): each for each in what} | options
    if definition := given.pop("definition", None):
        written = zip(
            ("name", "description", "parameters"),
            registered.read_definition(definition),
            strict=True,
        )
        given = dict(written) | given
    name, description, parameters = (
        given.pop(key, None) for key in ("name", "description", "parameters")
    )
    if name is not None and not LEGAL_NAME.fullmatch(name):
        raise Error(f"A tool's name may hold up to 64 letters, digits, _ and -, not {name!r}.")
    handler = None
    if function := given.pop("function", None):
        document, invoke = registered.function_document(function, name, description, parameters)
        access = Access("")
        access.scope = "functions"  # they may share state, so their writes keep one order

        async def handler(arguments: JsonObject, _: Caller) -> Any:
            by_name = tool.signature.parameters
            return await invoke({by_name[key].name: value for key, value in arguments.items()})

    else:
        method, url = given.pop("method", "GET"), given.pop("url")
        document, base_url = registered.endpoint_document(
            method, url, name, description, parameters
        )
        access = Access(
            "", base_url=base_url, auth=given.pop("auth", None), headers=given.pop("headers", None)
        )
        access.pin(document, [base_url])
    rules = Rules({"*": given | ({"description": description} if description else {})})
    service = Service(document, access, http, Selection(rules), handler=handler)
    (tool,) = service.tools.values()
    service.rename(tool.name)
    if tool.fault:
        raise Error(f"Cannot register {tool.name}: {tool.fault}.")
    check_patterns([service], Selection(rules))
    access.secrets |= rules.secrets
    return service


def _role(value: Any) -> str:
    if isinstance(value, str):
        return "url" if "/" in value else "method"
    if isinstance(value, Mapping):
        is_definition = value.get("type") == "function" or isinstance(value.get("name"), str)
        return "definition" if is_definition else "parameters"
    return "parameters" if isinstance(value, type) else "function"
