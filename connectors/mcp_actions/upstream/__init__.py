"""Connections to MCP servers, and the processes behind them."""
