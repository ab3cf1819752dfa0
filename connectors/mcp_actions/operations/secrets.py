"""Stored secrets. No operation returns a value."""

from collections.abc import Sequence

from mcp_actions.caller import Caller
from mcp_actions.credentials.secrets import Secret, Use
from mcp_actions.workspace import Workspace


def set_secret(
    ws: Workspace,
    caller: Caller,
    name: str,
    value: str,
    *,
    projects: Sequence[str] | None = None,
    personas: Sequence[str] | None = None,
) -> Secret:
    """Limits that are left out stay as they were; an empty list lifts one."""
    caller.require_admin()
    return ws.secrets.set(name, value, projects=projects, personas=personas)


def set_limits(
    ws: Workspace, caller: Caller, name: str, *, projects: Sequence[str], personas: Sequence[str]
) -> Secret:
    caller.require_admin()
    return ws.secrets.limit(name, projects=projects, personas=personas)


def list_secrets(ws: Workspace, caller: Caller) -> list[Secret]:
    caller.require_admin()
    return ws.secrets.list()


def uses(ws: Workspace, caller: Caller, name: str | None = None, *, limit: int = 100) -> list[Use]:
    caller.require_admin()
    return ws.secrets.uses(name, limit=limit)


def remove(ws: Workspace, caller: Caller, name: str) -> list[str]:
    """Returns the servers of this workspace that still refer to the secret."""
    caller.require_admin()
    servers = referring_servers(ws, name)
    ws.secrets.remove(name)
    return servers


def referring_servers(ws: Workspace, name: str) -> list[str]:
    reference = f"${{secret:{name}}}"
    return [s.name for s in ws.registry.servers.values() if reference in s.model_dump_json()]


def unknown_limits(ws: Workspace, secret: Secret) -> list[str]:
    """Limits that name nothing here. They are allowed: workspaces share the secrets."""
    registry = ws.registry
    return [
        *(f'project "{name}"' for name in secret.projects if name not in registry.projects),
        *(f'persona "{name}"' for name in secret.personas if name not in registry.personas),
    ]
