"""Serves a toolbox over the Model Context Protocol. docs/guides/mcp.md is the manual."""

from apibelt.core.errors import needing_extra

with needing_extra("mcp"):
    from apibelt.integrations.mcp.http import serve_http
    from apibelt.integrations.mcp.listener import Listener
    from apibelt.integrations.mcp.server import ToolServer
    from apibelt.integrations.mcp.stdio import serve_stdio

__all__ = ["Listener", "ToolServer", "serve_http", "serve_stdio"]
