"""Codex takes settings on its command line, and merges them key by key into the user's."""

import json
from collections.abc import Mapping
from pathlib import Path

import tomlkit

from mcp_actions.agents.launch.plans import CALL_SECONDS, Launcher, Order, Plan, option_values
from mcp_actions.errors import SetupError
from mcp_actions.files import Json
from mcp_actions.operations.client_files import settings_in, table
from mcp_actions.registry.server import module_name

TOKEN_VARIABLE = "MCP_ACTIONS_RUN_TOKEN"
PROFILE = ("-p", "--profile")


def plan(order: Order) -> Plan:
    ours = set(map(module_name, order.urls))
    taken = _names_in_files(order)
    servers: dict[str, Json] = {}
    # Asking Codex is exact, but it contacts each remote server, so it is done only when needed.
    if order.only_ours or ours.intersection(map(module_name, taken)):
        for name, kind in _own_servers(order).items():
            taken.add(name)
            if order.only_ours or module_name(name) in ours:
                # A whole entry, as this run may not load the file that holds the rest of it.
                servers[name] = {"enabled": False, "command" if kind == "stdio" else "url": "off"}
    for name, url in order.entries(taken).items():
        servers[name] = {
            "url": url,
            "bearer_token_env_var": TOKEN_VARIABLE,
            "required": True,  # or the first turn may start without it
            "default_tools_approval_mode": "approve",
            "tool_timeout_sec": CALL_SECONDS,
        }
    args = ["-c", f"mcp_servers={_inline(servers)}"]
    if order.only_ours:
        args += ["--disable", "apps"]  # ChatGPT's connectors, which `mcp list` leaves out
    # The shared background server would not have this run's token.
    return Plan(args=["--no-daemon", *args, *order.args], environment={TOKEN_VARIABLE: order.token})


def _names_in_files(order: Order) -> set[str]:
    home = Path(order.environment.get("CODEX_HOME") or Path.home() / ".codex")
    files = [home / "config.toml", Path("/etc/codex/config.toml")]
    files += order.upward(".codex/config.toml")
    files += [home / f"{profile}.config.toml" for profile in option_values(order.args, *PROFILE)]
    return {name for file in files for name in table(settings_in(file), "mcp_servers")}


def _own_servers(order: Order) -> dict[str, str]:
    """The kind of transport of each server that Codex has by itself."""
    profiles = [f"--profile={profile}" for profile in option_values(order.args, *PROFILE)]
    answer = order.query(*profiles, "mcp", "list", "--json")
    try:
        return {server["name"]: server["transport"]["type"] for server in json.loads(answer)}
    except (ValueError, KeyError, TypeError):
        raise SetupError(
            "This Codex does not list its servers in a form that we know, so they cannot be "
            "left out."
        ) from None


def _inline(servers: Mapping[str, Json]) -> str:
    outer = tomlkit.inline_table()
    outer.update(servers)
    return outer.as_string()


LAUNCHER = Launcher(
    plan=plan,
    headless=("exec", "--skip-git-repo-check"),
    headless_marks=("exec", "e", "review"),
    own_variables=("OPENAI_", "CODEX_", "AZURE_OPENAI_"),
    folder_options=("-C", "--cd"),
)
