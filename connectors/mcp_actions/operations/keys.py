"""The encryption key."""

from dataclasses import dataclass

from mcp_actions.caller import Caller
from mcp_actions.credentials.key_places import key_file
from mcp_actions.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Rotation:
    old_fingerprint: str
    fingerprint: str
    kept_in: str
    """The keyring or a file, in words."""
    values: int
    from_environment: bool
    """The old key came from `MCP_ACTIONS_KEY`, which now has to be changed."""


def export(ws: Workspace, caller: Caller) -> str:
    """The key itself, made now if there is none. For the terminal only."""
    caller.require_admin()
    return ws.vault.ensure().text


def rotate(ws: Workspace, caller: Caller) -> Rotation:
    caller.require_admin()
    old = ws.vault.ensure()
    values = ws.vault.rotate()
    new = ws.vault.ensure()
    kept_in = str(key_file(ws.home, new.fingerprint)) if new.place == "file" else "the keyring"
    return Rotation(old.fingerprint, new.fingerprint, kept_in, values, old.place == "environment")
