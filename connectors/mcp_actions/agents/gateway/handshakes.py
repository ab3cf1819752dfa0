"""The requests that are about the protocol itself, which the SDK answers."""

from importlib.metadata import version
from typing import Any

from mcp.server import Server
from mcp.server.connection import Connection
from mcp.server.runner import serve_one
from mcp.server.subscriptions import ListenHandler, SubscriptionBus
from mcp.types import ServerCapabilities

from mcp_actions.agents.gateway.names import ENTRY
from mcp_actions.agents.gateway.turn import Context
from mcp_actions.files import Json

IDENTITY = {"name": ENTRY, "version": version("prefect-mcp-actions")}

# All of them, always: a server that needs one may be added while an agent is connected.
_CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}


class _Protocol(Server[None]):
    def get_capabilities(self, *args: Any, **kwargs: Any) -> ServerCapabilities:
        return ServerCapabilities.model_validate(_CAPABILITIES)


async def answer(
    context: Context,
    method: str,
    params: Json,
    *,
    protocol: str,
    instructions: str,
    news: SubscriptionBus,
) -> Json:
    """Serve `initialize`, `server/discover`, `ping` or `subscriptions/listen`; refuse the rest."""
    server = _Protocol(
        IDENTITY["name"],
        version=IDENTITY["version"],
        instructions=instructions,
        on_subscriptions_listen=ListenHandler(news),
    )
    connection = Connection.from_envelope(protocol, None, None)
    return await serve_one(
        server, context, method, params, connection=connection, lifespan_state=None
    )
