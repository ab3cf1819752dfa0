"""Whether a caller gets a server at all, as far as the registry can say."""

from mcp_actions.caller import Caller
from mcp_actions.registry.records import Registry
from mcp_actions.registry.server import BUILT_IN, Server


def check_caller(registry: Registry, caller: Caller) -> None:
    """Raise `NotFound` for an unknown persona or project, which must never mean "no limits"."""
    if caller.persona is not None:
        registry.persona(caller.persona)
    if caller.project is not None:
        registry.project(caller.project)


def withheld(registry: Registry, caller: Caller, server_name: str) -> str | None:
    """Why the caller does not get this server, or `None` if it does."""
    if caller.kind != "agent":
        return _disabled(registry.server(server_name))
    check_caller(registry, caller)
    server = None if server_name == BUILT_IN else registry.server(server_name)
    if caller.locked_down:
        return "the session is locked down"
    if server is None:
        return None
    return _disabled(server) or _not_for(caller, server)


def _disabled(server: Server) -> str | None:
    return None if server.enabled else f"it is disabled (servers.{server.name}.enabled)"


def _not_for(caller: Caller, server: Server) -> str | None:
    table = f"servers.{server.name}"
    if not server.agents:
        return f"it is for workflows only ({table}.agents)"
    if caller.audience not in server.audiences:
        return f"it is not for the {caller.audience} audience ({table}.audiences)"
    if server.only_personas and caller.persona not in server.only_personas:
        return f"it is only for persona {' or '.join(server.only_personas)} ({table}.only_personas)"
    if server.only_projects and caller.project not in server.only_projects:
        return f"it is only for project {' or '.join(server.only_projects)} ({table}.only_projects)"
    if caller.project in server.off_in:
        return f"it is turned off in project {caller.project} ({table}.off_in)"
    return None
