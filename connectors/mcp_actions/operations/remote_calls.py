"""A call from someone who cannot be asked on the spot: Ask goes to the inbox."""

from mcp_actions.caller import Caller
from mcp_actions.errors import ApprovalNeeded, Blocked
from mcp_actions.files import Json
from mcp_actions.operations import tools
from mcp_actions.workspace import Workspace


def call(ws: Workspace, caller: Caller, server: str, tool: str, arguments: Json) -> tools.Called:
    """Like `tools.call`. Once a person has approved, making the same call again runs it, once."""
    try:
        return tools.call(ws, caller, server, tool, arguments)
    except ApprovalNeeded:
        item = ws.approvals.request(caller, server, tool, arguments)
    verdict = ws.approvals.consume(item)
    if verdict == "approved":
        return tools.call(ws, caller, server, tool, arguments, approved=True)
    if verdict == "waiting":
        raise ApprovalNeeded(
            f"{server}.{tool} waits for a person as inbox item {item}. Nothing was sent. "
            "Once it is approved, make the same call again.",
            server=server,
            tool=tool,
        )
    raise Blocked(f"This call of {server}.{tool} was not approved.", server=server, tool=tool)
