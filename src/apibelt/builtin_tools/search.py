"""`search_tools` and `describe_tool`, with which a model finds its way in a large API."""

from typing import Any

from apibelt.builtin_tools.toolset import BuiltIn, Offer, arguments_schema
from apibelt.converters.tools.tool import Tool
from apibelt.core.concurrency import in_thread
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject, as_object
from apibelt.core.text import shorten
from apibelt.discovery.snapshot import Snapshot
from apibelt.executor.calls import PreparedCall
from apibelt.executor.pipeline import Pipeline

_DEFAULT_HITS = 8
# A schema up to this size goes into a search hit whole.
_SMALL_SCHEMA_BYTES = 900


def _define_search(offer: Offer) -> tuple[str, JsonObject]:
    description = (
        "Find the API tools for a task, then run one with call_tool. Search with the API's own "
        "terms, a verb and a resource such as 'list issues' or 'create invoice'."
    )
    query = {"type": "string", "description": "What the tool should do."}
    limit = {"type": "integer", "minimum": 1, "maximum": 25}
    return description, arguments_schema("query", query=query, limit=limit)


def _define_describe(offer: Offer) -> tuple[str, JsonObject]:
    description = "Get the full description and argument schema of a tool that search_tools found."
    return description, arguments_schema("name", name={"type": "string"})


async def _search(pipeline: Pipeline, prepared: PreparedCall) -> Any:
    return await in_thread(search_tools, prepared.call.caller.snapshot, prepared.arguments.sent)


async def _describe(pipeline: Pipeline, prepared: PreparedCall) -> Any:
    return await in_thread(describe_tool, prepared.call.caller.snapshot, prepared.arguments.sent)


SEARCH_TOOLS = BuiltIn("search_tools", _define_search, _search)
DESCRIBE_TOOL = BuiltIn("describe_tool", _define_describe, _describe)


def search_tools(snapshot: Snapshot, arguments: JsonObject) -> JsonObject:
    hits = snapshot.search(arguments["query"], arguments.get("limit", _DEFAULT_HITS))
    answer: JsonObject = {"tools": [_hit(tool, snapshot) for tool in hits]}
    # The API's own nouns help a second search more than anything else.
    return answer | {"resources_in_this_api": ", ".join(snapshot.index.nouns(25 if hits else 80))}


def describe_tool(snapshot: Snapshot, arguments: JsonObject) -> JsonObject:
    tool = snapshot.tools.get(arguments["name"])
    if tool is None or tool.problem:
        raise Refusal(snapshot.why_unknown(arguments["name"]))
    full = tool.in_full()
    return _about(tool, snapshot, full.description) | {"parameters": full.parameters}


def _hit(tool: Tool, snapshot: Snapshot) -> JsonObject:
    hit = _about(tool, snapshot, shorten(tool.description, 200))
    if len(tool.parameters_json) <= _SMALL_SCHEMA_BYTES:
        return hit | {"parameters": tool.parameters}
    return hit | {"parameters_in_brief": _sketch(tool.parameters, 2)}


def _about(tool: Tool, snapshot: Snapshot, description: str) -> JsonObject:
    about: JsonObject = {"name": tool.name, "description": description}
    about |= {"route": f"{tool.method} {tool.path}", "risk": tool.risk}
    suppliers = snapshot.index.suppliers(tool)
    if sources := {name: supplier.name for name, supplier in suppliers.items()}:
        about["get_ids_from"] = sources
    return about


def _sketch(schema: JsonObject, levels: int) -> Any:
    """Names and types alone, with what is required in full and first."""
    if levels and "properties" in schema:
        fields, required = schema["properties"], schema.get("required", [])
        names = [*required, *[name for name in fields if name not in required][:25]]
        sketch = {
            name if name in required else f"{name}?": _sketch(
                as_object(fields.get(name)), levels - 1
            )
            for name in names
        }
        return sketch | ({"...": "see describe_tool"} if len(names) < len(fields) else {})
    if levels and "items" in schema:
        return [_sketch(schema["items"], levels)]
    if 0 < len(schema.get("enum", ())) <= 8:
        return "|".join(map(str, schema["enum"]))
    choices = (each.get("type", "any") for each in schema.get("anyOf", [schema]))
    return "|".join(
        dict.fromkeys(each if isinstance(each, str) else "|".join(each) for each in choices)
    )
