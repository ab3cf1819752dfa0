"""The REST API. Only the routers named as open take a token that is not an admin's."""

from collections.abc import Callable
from functools import partial

from fastapi import Depends, FastAPI

from mcp_actions.files import Json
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


def add_routes(app: FastAPI) -> None:
    """Each router by itself and the calls first: FastAPI walks nested ones on every request."""
    include = partial(
        app.include_router,
        responses={
            code: {"model": Failure, "description": text} for code, text in _FAILURES.items()
        },
    )
    for open_to_agents in (calls.router, status.metrics):
        include(open_to_agents)
    app.include_router(status.health)
    for managing in (
        servers.router,
        policies.router,
        credentials.router,
        inbox.router,
        status.doctor,
    ):
        include(managing, dependencies=[Depends(require_admin)])
    app.openapi = partial(_with_bearer, app.openapi)  # type: ignore[method-assign]


def _with_bearer(describe: Callable[[], Json]) -> Json:
    """Only describes the scheme. The gate checks it, and a dependency would cost every request."""
    document = describe()
    scheme = {"type": "http", "scheme": "bearer", "description": "From `mcp-actions token create`."}
    document["components"]["securitySchemes"] = {"token": scheme}
    return document | {"security": [{"token": []}]}
