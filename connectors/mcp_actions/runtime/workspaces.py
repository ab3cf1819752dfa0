"""The workspaces that this process has open, and whether a worker is fit to use them."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from mcp_actions.credentials.references import RESOLVERS
from mcp_actions.errors import MissingReference, StoreUnavailable
from mcp_actions.registry.server import Server
from mcp_actions.workspace import Workspace

UNDER_TEST = "MCP_ACTIONS_FAKED_BY"
"""Set by the test kit, whose fakes do not reach other processes."""

stand_in: Callable[[Path], Workspace] | None = None
"""The test kit's way in."""

_lock = threading.Lock()
_open: dict[Path, Workspace] = {}


def workspace_at(root: Path) -> Workspace:
    """One per process, so that all flows, tasks and threads share its connections.

    The first use loads the SDK, so make it off the connection loop and before a deadline starts.
    """
    if stand_in:
        return stand_in(root)
    with _lock:
        if root not in _open:
            if test := os.environ.get(UNDER_TEST):
                raise AssertionError(f"{test} fakes actions, but only within its own process.")
            _open[root] = Workspace(root)
        workspace = _open[root]
    workspace.calls  # noqa: B018
    return workspace


def preflight(workspace: Workspace, servers: Iterable[Server] | None = None) -> None:
    """Fail now, saying what to set, if this machine lacks the store or the key.

    Without this, a worker would start an empty store of its own and look signed out.
    """
    if workspace.store.exists():
        workspace.vault.check()
        return
    if servers is None:
        servers = (server for server in workspace.registry.servers.values() if server.enabled)
    for server in servers:
        if server.oauth or "${secret:" in server.model_dump_json():
            raise StoreUnavailable(
                f"{server.name} needs stored credentials, and this machine has no store in "
                f"{workspace.home}. On a worker, set MCP_ACTIONS_DATABASE_URL and MCP_ACTIONS_KEY "
                "(see `mcp-actions key export`), or MCP_ACTIONS_HOME to the folder that has them. "
                "`mcp-actions doctor` checks the result.",
                server=server.name,
            )


def _secret_block(name: str) -> str:
    from prefect.blocks.system import Secret

    try:
        value = Secret.load(name, _sync=True).get()  # type: ignore[call-arg,union-attr]
    except Exception as error:
        raise MissingReference(
            f"${{prefect:{name}}} cannot be loaded ({type(error).__name__}). "
            "Check PREFECT_API_URL, and that a Secret block has that name."
        ) from None
    return value if isinstance(value, str) else json.dumps(value)


def _forget() -> None:
    global _lock
    _lock = threading.Lock()
    _open.clear()


RESOLVERS["prefect"] = _secret_block
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget)
