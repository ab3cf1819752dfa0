"""The gateway's own tools, served as the server `actions`.

None of them approves a call, sets a rule or marks a server for agents.
"""

from collections.abc import Awaitable, Callable

from mcp_actions import policy
from mcp_actions.agents.gateway import search
from mcp_actions.agents.gateway.builtin.definitions import DEFINITIONS
from mcp_actions.calls.arguments import Checker
from mcp_actions.calls.logged import Logged, obey
from mcp_actions.calls.path import dry_run
from mcp_actions.calls.records import Call
from mcp_actions.credentials.masking import mask
from mcp_actions.errors import Blocked, SetupError
from mcp_actions.files import Json
from mcp_actions.operations.pasted import CONNECTION
from mcp_actions.policy.built_in import CHANGING
from mcp_actions.upstream.wire import encode
from mcp_actions.workspace import Workspace

__all__ = ["DEFINITIONS", "call", "result"]


async def call(ws: Workspace, call: Call, *, execute: Callable[[Json], Awaitable[Json]]) -> Json:
    """Decide, check, run and log, as the call path does for an upstream's tool."""
    with Logged(ws.call_log, call) as entry:
        decision = _decide(ws, call)
        entry.decision = decision.rule
        if decision.rule != "block":
            Checker.of(DEFINITIONS[call.tool]).check(call.server, call.arguments)
        obey(call, decision)
        if call.tool != search.EXECUTE.name:
            return result(await _run(ws, call))
    return await execute(call.arguments)


def result(value: Json) -> Json:
    """As text and as structured content; as text alone if a secret had to be masked."""
    text = encode(value).decode()
    content = [{"type": "text", "text": mask(text)}]
    if content[0]["text"] != text:
        return {"content": content}
    return {"content": content, "structuredContent": value}


def _decide(ws: Workspace, call: Call) -> policy.Decision:
    decision = policy.decide(ws.registry, call.caller, call.server, call.tool, pinned=True)
    if decision.rule == "allow" and call.tool in ("create_server", "update_server"):
        if any(setting in call.arguments for setting in CONNECTION):
            return policy.Decision("ask", "it sets what runs, or where secrets are sent")
        if call.arguments.get("enabled"):
            return policy.Decision("ask", "it lets calls through that are blocked now")
    return decision


async def _run(ws: Workspace, call: Call) -> Json:
    from mcp_actions.agents.gateway.builtin import work  # most agents never call one

    if call.tool in CHANGING and dry_run():
        raise Blocked(f"Dry run: {call.title} was not called.")
    try:
        return await work.run(ws, call)
    except (OSError, UnicodeEncodeError) as error:
        raise SetupError(f"{call.title} failed: {error}.") from error
