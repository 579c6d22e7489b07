"""The tools that apibelt itself offers. They are the same whatever services are loaded."""

from typing import Any

from apibelt.converters.tools.tool import Tool
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject, as_object
from apibelt.core.text import shorten
from apibelt.discovery.snapshot import Snapshot

_DEFAULT_HITS = 8
# A schema up to this size goes into a search hit whole.
_SMALL_SCHEMA_BYTES = 900


def _object(required: list[str], **fields: JsonObject) -> JsonObject:
    return {"type": "object", "properties": fields, "required": required}


def _text(description: str) -> JsonObject:
    return {"type": "string", "description": description}


DEFINITIONS: dict[str, tuple[str, JsonObject]] = {
    "search_tools": (
        "Find the API tools for a task, then run one with call_tool. Search with the API's own "
        "terms, a verb and a resource such as 'list issues' or 'create invoice'.",
        _object(
            ["query"],
            query=_text("What the tool should do."),
            limit={"type": "integer", "minimum": 1, "maximum": 25},
        ),
    ),
    "describe_tool": (
        "Get the full description and argument schema of a tool that search_tools found.",
        _object(["name"], name=_text("The tool's exact name.")),
    ),
    "call_tool": (
        "Run a tool that search_tools found.",
        _object(
            ["name"],
            name=_text("The tool's exact name."),
            arguments={"type": "object", "description": "The tool's arguments, by name."},
        ),
    ),
    "read_result": (
        "Read more of an earlier result that gave a handle.",
        _object(
            ["handle"],
            handle={"type": "string"},
            select=_text(
                "JMESPath to keep only what is needed, such as items[].{id: id, name: name}"
            ),
            offset={"type": "integer", "minimum": 0, "description": "First item or character."},
            limit={"type": "integer", "minimum": 1},
        ),
    ),
}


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
