"""The agent loop, the MCP server and adapters for agent frameworks."""
