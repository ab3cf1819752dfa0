"""The agent's environment: ours, without the credentials that only the gateway needs."""

import os
from collections.abc import Collection, Iterable

from mcp_actions.credentials.shapes import spans
from mcp_actions.operations import pasted
from mcp_actions.operations.servers import settings_of
from mcp_actions.registry.server import Server

STORE_VARIABLES = ("MCP_ACTIONS_KEY", "MCP_ACTIONS_DATABASE_URL")


def variables_of(servers: Iterable[Server]) -> list[str]:
    """The environment variables that these servers refer to."""
    return sorted(
        {
            reference.name
            for server in servers
            for reference in pasted.references_in(settings_of(server))
            if reference.source == "env"
        }
    )


def credentials(servers: Iterable[Server], own_prefixes: tuple[str, ...]) -> list[str]:
    """The variables that hold a server's credential or open the store, but for the agent's own."""
    upstream = [
        name
        for name in variables_of(servers)
        if spans(os.environ.get(name, ""), name) and not name.startswith(own_prefixes)
    ]
    return [name for name in dict.fromkeys([*upstream, *STORE_VARIABLES]) if name in os.environ]


def without(names: Collection[str]) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name not in names}
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
        # A proxy cannot reach the gateway, and must not see the run's token.
        direct = environment.get("no_proxy") or environment.get("NO_PROXY")
        if direct != "*":
            direct = f"{direct},127.0.0.1" if direct else "127.0.0.1"
            environment |= {"no_proxy": direct, "NO_PROXY": direct}
    return environment
