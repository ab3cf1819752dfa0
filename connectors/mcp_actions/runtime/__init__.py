"""What generated catalog modules are made of: MCP tools as Prefect tasks."""

from mcp_actions.runtime.action import Action
from mcp_actions.runtime.connector import Connector
from mcp_actions.runtime.declaration import UNSET, Request, Unset
from mcp_actions.runtime.result import Result
from mcp_actions.runtime.workspaces import preflight

__all__ = ["UNSET", "Action", "Connector", "Request", "Result", "Unset", "preflight"]
