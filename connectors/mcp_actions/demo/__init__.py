"""Two small MCP servers to try things on, with no account: `mcp-actions demo tracker|notes`."""
