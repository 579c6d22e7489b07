"""Each call is one span, under its caller's, through every interface."""

import subprocess
import sys

import pytest
from mcp import Client
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from apibelt.integrations.mcp import ToolServer
from tests.support.documents import reply
from tests.support.servers import Reply

tracer = trace.get_tracer("test")


@pytest.fixture
def spans():
    """Gives the finished spans by name. A process can set its provider only once."""
    if not isinstance(trace.get_tracer_provider(), TracerProvider):
        trace.set_tracer_provider(TracerProvider())
    exporter = InMemorySpanExporter()
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(exporter))
    yield lambda: {span.name: span for span in exporter.get_finished_spans()}
    exporter.clear()
    exporter.shutdown = lambda: None
    exporter.export = lambda spans: None


def is_child(inner, outer):
    return inner.parent is not None and inner.parent.span_id == outer.context.span_id


def test_a_sync_call_is_a_span_under_its_callers_with_no_data(load, server, spans):
    server.answer = Reply({"said": "private"}, 404)
    api = load(telemetry=True, auth="top-secret")
    with tracer.start_as_current_span("job"):
        api.run(reply(("getNote", {"id": "private"}), ("deleteNote", {"id": "1"}), ("private", {})))
    found = spans()
    read = found["execute_tool getNote"]
    assert is_child(read, found["job"]) and read.status.status_code == trace.StatusCode.ERROR
    assert dict(read.attributes).items() >= {
        ("gen_ai.operation.name", "execute_tool"),
        ("gen_ai.tool.name", "getNote"),
        ("gen_ai.tool.call.id", "call_0"),
        ("error.type", "404"),
    }
    assert found["execute_tool deleteNote"].attributes["error.type"] == "refused"
    written = "".join(span.to_json() for span in found.values())
    assert "execute_tool unknown" in found and "private" not in written and "secret" not in written


async def test_a_scripts_calls_are_under_its_span(load, spans):
    api = load(telemetry=True, code=True)
    with tracer.start_as_current_span("job"):
        await api.acall("run_code", {"code": "await call('listNotes', {})"})
    found = spans()
    assert is_child(found["execute_tool listNotes"], found["execute_tool run_code"])
    assert is_child(found["execute_tool run_code"], found["job"])
    assert "error.type" not in found["execute_tool listNotes"].attributes


async def test_an_mcp_clients_trace_goes_on_in_the_server(load, spans):
    async with Client(ToolServer(load(telemetry=True))) as client:
        with tracer.start_as_current_span("job"):
            await client.call_tool("listNotes", {})
    found = spans()
    assert is_child(found["execute_tool listNotes"], found["tools/call listNotes"])
    assert found["execute_tool listNotes"].context.trace_id == found["job"].context.trace_id


def test_without_the_option_there_is_no_span_and_no_import(load, spans):
    load().call("listNotes")
    program = (
        "import sys, apibelt; apibelt.Toolbox().call('x'); print('opentelemetry' in sys.modules)"
    )
    assert (spans(), subprocess.check_output([sys.executable, "-c", program])) == ({}, b"False\n")
