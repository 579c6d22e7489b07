"""The rule checker must be able to fail, or its silence would mean nothing."""

import pytest

from tests.support.provider_rules import violations

TEXT = {"type": "string"}


def closed(**fields):
    shape = {"type": "object", "properties": fields, "additionalProperties": False}
    return {**shape, "required": list(fields)}


def nested(levels):
    return closed(a=nested(levels - 1)) if levels else TEXT


def tool(format, schema, name="t", **extra):
    head = {"name": name, "description": "Does it.", **extra}
    return {
        "openai": {"type": "function", "function": {**head, "parameters": schema}},
        "openai-responses": {"type": "function", **head, "parameters": schema},
        "anthropic": {**head, "input_schema": schema},
        "bedrock": {"toolSpec": {**head, "inputSchema": {"json": schema}}},
        "gemini": {"function_declarations": [{**head, "parameters_json_schema": schema}]},
        "mcp": {**head, "inputSchema": schema},
    }[format]


LOOP = {**closed(a={"$ref": "#/$defs/A"}), "$defs": {"A": closed(next={"$ref": "#/$defs/A"})}}


@pytest.mark.parametrize(
    ("format", "strict", "schema", "complaint"),
    [
        ("openai", False, {"type": "string"}, "root is not an object"),
        ("openai", False, {**closed(), "anyOf": [closed()]}, "root has"),
        ("openai", False, closed(a={"type": "array"}), "without items"),
        ("openai", False, closed(a={**TEXT, "pattern": "(?!x)"}), "lookaround"),
        ("openai", False, closed(a={"$ref": "#/$defs/Gone"}), "not there"),
        ("openai", False, closed(a={**TEXT, "description": "x" * 16_000}), "bytes"),
        ("openai", True, {**closed(a=TEXT), "required": []}, "optional properties"),
        ("openai", True, closed(a={"type": "object"}), "open object"),
        ("openai", True, closed(a={}), "untyped"),
        ("openai", True, closed(a={**TEXT, "default": "x"}), "default"),
        ("openai", True, closed(a={**TEXT, "format": "uri"}), "format uri"),
        ("openai", True, closed(a={"type": "integer", "enum": list(range(1001))}), "enum values"),
        ("openai", True, nested(10), "levels deep"),
        ("openai-responses", False, closed(), "strict is omitted"),
        ("anthropic", False, closed(**{"ids[]": TEXT}), "property key"),
        ("anthropic", False, closed(a={"exclusiveMinimum": True}), "not valid JSON Schema"),
        ("anthropic", True, closed(a={"type": "integer", "minimum": 1}), "minimum"),
        ("anthropic", True, closed(a={**TEXT, "anyOf": [TEXT]}), "anyOf beside"),
        ("anthropic", True, closed(a={"type": ["string", "null"], "enum": ["x"]}), "enum beside"),
        ("anthropic", True, LOOP, "$ref"),
        ("bedrock", True, closed(a={"type": "array", "items": TEXT, "minItems": 2}), "minItems"),
        ("bedrock", True, closed(a={**TEXT, "pattern": r"\bx"}), "pattern"),
        ("gemini", False, closed(a={**TEXT, "examples": ["x"]}), "examples"),
        ("gemini", False, LOOP, "recursion through required"),
        ("gemini", False, nested(33), "nested over 32"),
    ],
)
def test_a_bad_schema_is_caught(format, strict, schema, complaint):
    tools = [tool(format, schema, **({"strict": True} if strict else {}))]
    assert complaint in "\n".join(violations(format, tools, strict=strict))


@pytest.mark.parametrize("format", ["openai", "anthropic", "bedrock", "gemini", "mcp"])
def test_names_and_shapes_are_checked(format):
    good = tool(format, closed(a=TEXT))
    assert violations(format, [good], strict=False) == []
    assert "duplicate" in violations(format, [good, good], strict=False)[0]
    assert "name" in violations(format, [tool(format, closed(), "a b")], strict=False)[0]
    assert "unknown keys" in violations(format, [tool(format, closed(), x=1)], strict=False)[0]
    assert "not the shape" in violations(format, "text", strict=False)[0]


def test_limits_on_a_whole_request_are_checked():
    many = [tool("openai", closed(), f"t{n}") for n in range(129)]
    assert violations("openai", many, strict=False) == ["129 tools in one request"]
    loose = {**closed(a={"type": ["string", "null"]}, b=TEXT), "required": []}
    tools = [tool("anthropic", loose, f"t{n}", strict=True) for n in range(21)]
    assert violations("anthropic", tools, strict=True) == [
        "21 strict tools in one request",
        "42 optional parameters in one request",
        "21 union parameters in one request",
    ]
