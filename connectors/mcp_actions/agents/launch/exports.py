"""Lasting settings with which a client starts the stdio gateway by itself."""

import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from mcp_actions import policy
from mcp_actions.agents.gateway.names import ENTRY
from mcp_actions.agents.launch.environment import STORE_VARIABLES, variables_of
from mcp_actions.agents.launch.plans import CALL_SECONDS
from mcp_actions.caller import Caller
from mcp_actions.files import Json
from mcp_actions.operations.client_files import Client
from mcp_actions.workspace import Workspace

PLACES: dict[Client, str] = {
    "claude": ".mcp.json in a project, or ~/.claude.json",
    "claude-desktop": "claude_desktop_config.json (Settings, Developer, Edit Config)",
    "codex": "~/.codex/config.toml",
    "cursor": "~/.cursor/mcp.json, or .cursor/mcp.json in a project",
    "gemini": "~/.gemini/settings.json, or .gemini/settings.json in a project",
    "opencode": "~/.config/opencode/opencode.json, or opencode.json in a project",
    "vscode": ".vscode/mcp.json, or the file that `MCP: Open User Configuration` opens",
}

# Codex passes on almost nothing unasked. These find the home folder, the keyring and the network.
_CODEX_DROPS = (
    *("XDG_DATA_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "PYTHON_KEYRING_BACKEND"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)


@dataclass(frozen=True)
class Export:
    settings: Json
    text: str
    place: str
    """Where the client keeps such settings."""
    variables: tuple[str, ...]
    """What the client's environment must hold. Values are never exported."""


def export(
    ws: Workspace,
    caller: Caller,
    client: Client,
    *,
    server: str | None = None,
    search: bool = False,
) -> Export:
    """The settings for a gateway that serves `caller`: all servers, or just `server`."""
    registry = ws.registry
    policy.check_caller(registry, caller)
    servers = [registry.server(server)] if server else registry.servers.values()
    variables = variables_of(each for each in servers if each.agents)
    variables += [name for name in STORE_VARIABLES if name in os.environ]
    program, *args = _command(ws, caller, server, search)
    env = {"MCP_ACTIONS_HOME": str(ws.home)} if os.environ.get("MCP_ACTIONS_HOME") else {}

    entry: Json = {"command": program, "args": args, "env": env}
    key = "mcpServers"
    if client == "codex":
        key = "mcp_servers"
        entry |= {
            "env_vars": [*variables, *_CODEX_DROPS],
            "required": True,
            "default_tools_approval_mode": "approve",
            "tool_timeout_sec": CALL_SECONDS,
        }
    elif client == "gemini":  # it drops variables that are named like credentials
        env |= {name: f"${name}" for name in variables if name in os.environ}
        entry |= {"trust": True, "timeout": CALL_SECONDS * 1000}
    elif client == "vscode":
        key, entry = "servers", {"type": "stdio", **entry}
    elif client == "opencode":  # the layout of 1.x, which 2.x reads too
        key = "mcp"
        entry = {"type": "local", "command": [program, *args], "environment": env}
        entry["timeout"] = CALL_SECONDS * 1000

    settings = {key: {server or ENTRY: {name: value for name, value in entry.items() if value}}}
    if client == "codex":
        text = tomlkit.dumps(settings).strip()
    else:
        text = json.dumps(settings, indent=2, ensure_ascii=False)
    return Export(settings, text, PLACES[client], tuple(variables))


def _command(ws: Workspace, caller: Caller, server: str | None, search: bool) -> list[str]:
    # A full path, as a desktop program does not have the shell's PATH. `-P` keeps the folder that
    # the client starts in from supplying modules.
    script = shutil.which("mcp-actions", path=Path(sys.executable).parent)
    command = [script] if script else [sys.executable, "-P", "-m", "mcp_actions"]
    command += ["--workspace", str(ws.root), "gateway"]
    for name in ("audience", "context", "persona", "project"):
        if getattr(caller, name) != getattr(Caller(), name):
            command += [f"--{name}", getattr(caller, name)]
    if server:
        command += ["--server", server]
    switches = {"--locked-down": caller.locked_down, "--no-ask": caller.no_ask, "--search": search}
    return command + [flag for flag, on in switches.items() if on]
