"""Hostile and huge documents, each in a process with little memory and CPU time to spend."""

import json
import subprocess
import sys

import pytest

import apibelt
from tests.support.documents import STRING, document, fields, operation, parameter, ref

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")

PROGRAM = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (700 * 10**6,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
import apibelt
from apibelt.converters.formats import NAMES
from apibelt.reports.repairs import repairs_in

source, base_url, arguments = sys.argv[1:]
try:
    api = apibelt.load(source, base_url=base_url, allow="all")
except apibelt.Error as error:
    sys.exit(print("refused:", error))
for name in NAMES:
    api.tools(name, mode="all", strict=True)
api.search("anything")
print("skipped:", *api.skipped)
for tool in api:
    assert len(tool.parameters_json) < 16_000
    repairs_in(tool.operation.document, [tool.operation])
    result = api.call(tool.name, arguments)
    print("failed:" if result.is_error else "called:", result.content)
"""
HEAD = "openapi: 3.1.0\npaths: {}\n"
MANY = 10_000


@pytest.fixture
def outcome(tmp_path, server):
    def run(content, arguments=None):
        path = tmp_path / "document"
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        given = json.dumps(arguments or {})
        command = [sys.executable, "-c", PROGRAM, str(path), server.url, given]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout

    return run


def with_schemas(**schemas):
    post = operation("post", body=ref("S0"))
    return document({"POST /": post}, components={"schemas": schemas})


def chain(length, link, last=STRING):
    links = {f"S{n}": link(ref(f"S{n + 1}")) for n in range(length)}
    return with_schemas(**links, **{f"S{length}": last})


@pytest.mark.parametrize("line", ["a{1}: &a{1} [{0}]", "a{1}: &a{1} {{<<: [{0}], k: [{0}]}}"])
def test_alias_bomb_is_refused(line, outcome):
    lines = [line.format(", ".join([f"*a{n}"] * 9), n + 1) for n in range(30)]
    assert "aliases expand past" in outcome(HEAD + "a0: &a0 {x: y}\n" + "\n".join(lines))


def test_alias_into_itself_is_refused(outcome):
    assert "names no finished anchor" in outcome(HEAD + "a: &a [*a]")


def test_oversized_document_is_refused(outcome):
    assert "limit of 100 MB" in outcome(HEAD + "#" * 100_000_001)


@pytest.mark.parametrize(
    "text",
    [
        '{"openapi": "3.1.0", "paths": ' + "[" * 10**6 + "]" * 10**6 + "}",
        HEAD + "x: " + "[" * 10**6 + "]" * 10**6,
        HEAD + "x:\n" + "- " * 10**6,
    ],
    ids=["json", "yaml-flow", "yaml-block"],
)
def test_extreme_nesting_is_refused(text, outcome):
    assert "refused:" in (said := outcome(text)) and "nest" in said


def test_endless_dicts_are_refused(load):
    deep = looped = {}
    for _ in range(10**4):
        deep = {"x": deep}
    looped["x"] = looped
    for data in (deep, looped):
        with pytest.raises(apibelt.Error, match="contains itself or is nested too deeply"):
            load(document({}, extra=data))


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ('{"properties":{"a":', "}}"),
        ('{"items":', "}"),
        ('{"anyOf":[', "]}"),
        ('{"allOf":[', "]}"),
        ('{"not":{"not":', "}}"),
        ('{"default":{"a":', "}}"),
        ('{"enum":[', "]}"),
    ],
)
def test_schemas_nested_just_short_of_refusal_work(start, end, outcome):
    text = json.dumps(with_schemas(S0="HERE")).replace('"HERE"', start * 450 + "{}" + end * 450)
    assert "called:" in outcome(text, {"body": [] if "items" in start else {}})


CYCLES = {
    "anyOf": {"S0": {"anyOf": [ref("S1"), STRING]}, "S1": {"oneOf": [ref("S0"), STRING]}},
    "allOf": {"S0": {"allOf": [ref("S1")]}, "S1": {"allOf": [ref("S0")]}},
    "mixed": {"S0": {"allOf": [ref("S1")]}, "S1": {"anyOf": [{"allOf": [ref("S0")]}, STRING]}},
    "not": {"S0": {"not": ref("S0")}},
    "if": {"S0": {"if": ref("S0"), "then": ref("S0"), "dependentSchemas": {"a": ref("S0")}}},
    "closed": {
        "S0": fields(a=STRING) | {"anyOf": [ref("S1")], "additionalProperties": False},
        "S1": fields(b=ref("S0")) | {"anyOf": [ref("S0")], "additionalProperties": False},
    },
}


@pytest.mark.parametrize("name", CYCLES)
def test_cycles_among_branches_end(name, outcome):
    assert "called:" in outcome(with_schemas(**CYCLES[name]), {"body": {"a": "x"}})


@pytest.mark.parametrize("length", [1, MANY])
def test_references_that_loop_or_go_on_and_on_cost_one_operation(length, outcome):
    said = outcome(chain(length, dict, ref("S0")))
    assert "skipped: POST /" in said and "reference" in said


@pytest.mark.parametrize(
    "link",
    [
        lambda next: fields(a=next, b=next, c=next),
        lambda next: {"anyOf": [next, next, next]},
        lambda next: {"allOf": [next, next, fields(a=next)]},
        lambda next: {"anyOf": [fields(a=next), fields(a=next, b=next)]},
        lambda next: {"items": next},
    ],
    ids=["properties", "anyOf", "allOf", "both", "items"],
)
@pytest.mark.parametrize("length", [50, 2000])
def test_references_that_multiply_are_not_written_out(link, length, outcome):
    said = outcome(chain(length, link, {"type": "object"}), {"body": {"a": {"a": {"a": {}}}}})
    assert "called:" in said or "must be array" in said


NAMES = [f"n{number}" for number in range(MANY)]
WIDE = {
    "parameters": operation("post", *map(parameter, [f"{name}[]" for name in NAMES])),
    "properties": operation("post", body=fields(**dict.fromkeys(NAMES, STRING))),
    "enum": operation("post", body=fields(n7={"allOf": [{"enum": NAMES}, {"enum": NAMES}]})),
    "allOf": operation("post", body={"allOf": [fields(**{name: STRING}) for name in NAMES]}),
    "anyOf": operation("post", parameter("n7", schema={"anyOf": [{"const": n} for n in NAMES]})),
}


@pytest.mark.parametrize("name", WIDE)
def test_ten_thousand_of_anything_work(name, outcome, server):
    assert "called:" in outcome(document({"POST /": WIDE[name]}), {"n7": "n9999"})
    assert "n9999" in server.last.target + server.last.body.decode()
