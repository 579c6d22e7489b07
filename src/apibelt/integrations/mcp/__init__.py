"""Serves a toolbox over the Model Context Protocol. docs/mcp.md is the manual."""

from importlib.util import find_spec

from apibelt.core.errors import Error

if find_spec("mcp") is None:
    raise Error('Serving MCP needs the mcp extra: pip install ".[mcp]" in a clone.')

from apibelt.integrations.mcp.access import Listener
from apibelt.integrations.mcp.http import serve_http
from apibelt.integrations.mcp.server import ToolServer
from apibelt.integrations.mcp.stdio import serve_stdio

__all__ = ["Listener", "ToolServer", "serve_http", "serve_stdio"]
