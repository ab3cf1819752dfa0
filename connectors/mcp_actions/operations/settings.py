"""The registry's general settings: those that say nothing about who may call what."""

from mcp_actions.caller import Caller
from mcp_actions.files import Json
from mcp_actions.registry.file import Document, put
from mcp_actions.workspace import Workspace

TABLES = {
    "approval_wait": "inbox",
    "flow_approval_wait": "inbox",
    "log_days": "retention",
    "journal_days": "retention",
}


def update(ws: Workspace, caller: Caller, changes: Json) -> dict[str, float]:
    """Change settings named in `TABLES`, and return them all. `None` restores the default."""
    caller.require_admin()

    def change(document: Document) -> None:
        for name, value in changes.items():
            put(document, [TABLES[name], name], value)

    registry = ws.registry_file.edit(change)
    return {name: getattr(getattr(registry, table), name) for name, table in TABLES.items()}
