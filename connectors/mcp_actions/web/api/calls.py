"""What any token may do, under its own rules: see its tools, call them, and read its log."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from mcp_actions.files import Json
from mcp_actions.operations import exposure, log, remote_calls
from mcp_actions.registry.base import Rule, Text
from mcp_actions.registry.server import BUILT_IN
from mcp_actions.store.call_history import Filter
from mcp_actions.upstream import wire
from mcp_actions.web.access import Who, Ws
from mcp_actions.web.api.bodies import Strict

router = APIRouter(prefix="/api", tags=["Calls"])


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
async def call_tool(request: Request, name: str, call: ToolCall) -> Response:
    """Answers with the tool's own MCP result, also when that has `isError`.

    Under an Ask rule the answer is 403 `approval_needed`. Repeat the call once it is approved.
    """
    # Not through `Ws` and `Who`: on this path each dependency adds a tenth to the cost.
    ws, caller = request.app.state.ws, request.state.caller
    result = await remote_calls.call(ws, caller, name, call.tool, call.arguments)
    return Response(wire.encode(result), media_type="application/json")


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
