"""The REST API. Only the routers named as open take a token that is not an admin's."""

from fastapi import APIRouter, Depends
from fastapi.security import HTTPBearer

from mcp_actions.web.access import require_admin
from mcp_actions.web.api import calls, credentials, inbox, policies, servers, status
from mcp_actions.web.failures import Failure

_FAILURES: dict[int | str, str] = {
    401: "No credential, or a revoked one.",
    403: "It needs an admin, a rule blocks it, or it waits for an approval.",
    404: "There is nothing of that name.",
    409: "The name is in use.",
    422: "The request is not valid. Nothing changed.",
    424: "The MCP server, or the way to it, failed. `code` says whether a write may have happened.",
    503: "The database or the encryption key is out of reach.",
    "default": "Any other failure.",
}


def router() -> APIRouter:
    # This only describes the scheme in the OpenAPI document: the gate has checked it already.
    bearer = HTTPBearer(auto_error=False, description="From `mcp-actions token create`.")
    guarded = APIRouter(
        dependencies=[Depends(bearer)],
        responses={
            code: {"model": Failure, "description": text} for code, text in _FAILURES.items()
        },
    )
    for open_to_agents in (calls.router, status.metrics):
        guarded.include_router(open_to_agents)
    for managing in (
        servers.router,
        policies.router,
        credentials.router,
        inbox.router,
        status.doctor,
    ):
        guarded.include_router(managing, dependencies=[Depends(require_admin)])
    everything = APIRouter()
    everything.include_router(guarded)
    everything.include_router(status.health)
    return everything
