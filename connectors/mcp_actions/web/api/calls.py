"""What any token may do, under its own rules: see its tools, call them, and read its log."""

from dataclasses import dataclass
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, Query, Response

from mcp_actions.credentials import echoes
from mcp_actions.files import Json
from mcp_actions.operations import exposure, log, remote_calls
from mcp_actions.registry.base import Rule, Text
from mcp_actions.registry.server import BUILT_IN
from mcp_actions.store.call_history import Filter
from mcp_actions.upstream import wire
from mcp_actions.web.access import Who, Ws
from mcp_actions.web.api.bodies import Strict

router = APIRouter(prefix="/api", tags=["Calls"])

# Calls wait in threads of their own, or slow ones would hold up the page that could stop them.
_calling = CapacityLimiter(256)


@dataclass(frozen=True)
class OfferedTool:
    server: str
    name: str
    rule: Rule
    read_only: bool
    description: str
    input_schema: Json


class ToolCall(Strict):
    tool: Text
    arguments: Json = {}  # noqa: RUF012 - pydantic copies it


@router.get("/tools")
def list_tools(ws: Ws, caller: Who) -> list[OfferedTool]:
    """The tools that this token may call, or ask to. No server is contacted."""
    return [
        OfferedTool(
            each.server,
            tool.name,
            each.decisions[tool.name].rule,
            tool.read_only,
            tool.description,
            tool.input_schema,
        )
        for each in exposure.expose_all(ws, caller)
        if each.server != BUILT_IN
        for tool in each.offered
    ]


@router.post("/servers/{name}/call", response_model=Json)
async def call_tool(ws: Ws, caller: Who, name: str, call: ToolCall) -> Response:
    """Answers with the tool's own MCP result, also when that has `isError`.

    Under an Ask rule the answer is 403 `approval_needed`. Repeat the call once it is approved.
    """

    def result() -> bytes:
        raw = remote_calls.call(ws, caller, name, call.tool, call.arguments).raw
        # The call path has done this for an agent. No response holds one, so also for an admin.
        return wire.encode(raw if caller.kind == "agent" else echoes.removed(name, raw))

    body = await to_thread.run_sync(result, limiter=_calling)
    return Response(body, media_type="application/json")


@router.get("/log")
def read_log(
    ws: Ws,
    caller: Who,
    only: Annotated[Filter, Depends()],
    before: Annotated[int | None, Query(description="`older` of the page before.")] = None,
    limit: int = 50,
) -> log.Page:
    """Newest first. A token that is not an admin's gets only its own calls."""
    return log.calls(ws, caller, only, before=before, limit=limit)
