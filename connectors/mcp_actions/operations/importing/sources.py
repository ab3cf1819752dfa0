"""Which client wrote some settings, and for which project."""

import json
import re
from pathlib import Path

from mcp_actions.files import Json
from mcp_actions.operations.client_files import Client, table
from mcp_actions.operations.importing.drafts import Source

# Four clients use `mcpServers` and differ in what a $ means. The file's name tells them apart
# best, then a setting or a variable that only one of them has.
_BY_NAME: dict[Client, str] = {
    "claude-desktop": r"claude_desktop[^/]*$",
    "cursor": r"^\.cursor/|/cursor\b",
    "gemini": r"^\.gemini/|/gemini\b",
    "claude": r"/\.mcp\.json$|/\.?claude\b",
}
_BY_CONTENT: dict[Client, str] = {
    "gemini": r'"(httpUrl|trust|includeTools|excludeTools|general|security|mcp)": ',
    "cursor": r'\$\{(env:|userHome|workspaceFolder)|"envFile": ',
    "claude-desktop": r'"(globalShortcut|preferences)": ',
}


def identify(settings: Json, path: Path | None, given: Client | None) -> Source:
    return Source(given or _format(settings, path), settings, _project_folder(path))


def _format(settings: Json, path: Path | None) -> Client:
    if "mcp_servers" in settings:
        return "codex"
    if "mcpServers" not in settings and "projects" not in settings:
        nested = table(settings, "mcp", "servers")  # in OpenCode 2.x and VS Code's settings.json
        kinds = {str(table(nested, name).get("type")) for name in nested}
        editor = "servers" in settings or (kinds and not kinds & {"local", "remote"})
        return "vscode" if editor else "opencode"
    name = f"{path.parent.name}/{path.name}".lower() if path else ""
    for marks, text in ((_BY_NAME, name), (_BY_CONTENT, json.dumps(settings, default=str))):
        for client, mark in marks.items():
            if re.search(mark, text):
                return client
    return "claude"


def _project_folder(path: Path | None) -> Path | None:
    if path is None or not path.is_file():
        return None
    folder = path.parent
    if folder.name in (".vscode", ".cursor", ".gemini", ".codex", ".opencode"):
        folder = folder.parent
    users_own = folder.match("Code*/User") or folder.match(".config/*") or folder.name == "Claude"
    return None if users_own or folder == Path.home() else folder
