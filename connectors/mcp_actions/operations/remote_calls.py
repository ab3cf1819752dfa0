"""A call from someone who cannot be asked on the spot: Ask goes to the inbox."""

from anyio import CapacityLimiter, to_thread

from mcp_actions.caller import Caller
from mcp_actions.calls.records import Call
from mcp_actions.credentials import echoes
from mcp_actions.errors import ApprovalNeeded, Blocked
from mcp_actions.files import Json
from mcp_actions.operations import tools
from mcp_actions.workspace import Workspace

# Threads of their own, or a server that hangs would hold up the page that could stop it.
_listing = CapacityLimiter(256)


async def call(ws: Workspace, caller: Caller, server: str, tool: str, arguments: Json) -> Json:
    """The tool's own result. Await it on the loop of `mcp_actions.loop`.

    Once a person has approved, making the same call again runs it, once.
    """
    request = Call(server, tool, arguments, caller)
    if not (server in ws.registry.servers and ws.calls.tool(server, tool)):
        request.definition = await to_thread.run_sync(
            tools.definition, ws, caller, server, tool, limiter=_listing
        )
    try:
        answer = await ws.calls.call(request)
    except ApprovalNeeded:
        await to_thread.run_sync(_spend_approval, ws, request)
        request.approved = True
        answer = await ws.calls.call(request)
    # The call path has done this for an agent. No response holds one, so also for an admin.
    return answer.raw if caller.kind == "agent" else echoes.removed(server, answer.raw)


def _spend_approval(ws: Workspace, call: Call) -> None:
    item = ws.approvals.request(call.caller, call.server, call.tool, call.arguments)
    verdict = ws.approvals.consume(item)
    if verdict == "waiting":
        raise ApprovalNeeded(
            f"{call.title} waits for a person as inbox item {item}. Nothing was sent. "
            "Once it is approved, make the same call again.",
            server=call.server,
            tool=call.tool,
        )
    if verdict != "approved":
        raise Blocked(
            f"This call of {call.title} was not approved.", server=call.server, tool=call.tool
        )
