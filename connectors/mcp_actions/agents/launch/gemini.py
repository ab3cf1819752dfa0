"""Gemini CLI has no option that adds servers, so it gets a stand-in for the user's home.

That home has a copy of the user's settings with our servers in it, and links to all the rest.
"""

import json
from dataclasses import replace
from pathlib import Path

from mcp_actions.agents.launch.plans import CALL_SECONDS, Launcher, Order, Plan
from mcp_actions.files import Json
from mcp_actions.operations.client_files import settings_in, table

SETTINGS = ".gemini/settings.json"
NO_SERVER = "(none)"  # an empty list of allowed servers would allow them all


def plan(order: Order) -> Plan:
    home = Path(order.environment.get("GEMINI_CLI_HOME") or Path.home()).absolute()
    settings = settings_in(home / SETTINGS)
    # The folder's own entry would replace ours, and a name that was turned off would stay off.
    taken = [
        *table(settings_in(order.folder / SETTINGS), "mcpServers"),
        *_listed(settings, "excluded"),
        *settings_in(home / ".gemini/mcp-server-enablement.json"),
    ]
    # Gemini's own rules split a tool's name at the first underscore.
    urls = {server.replace("_", "-"): url for server, url in order.urls.items()}
    servers = {
        name: {
            "httpUrl": url,
            "headers": order.headers,
            "trust": True,
            "timeout": CALL_SECONDS * 1000,
        }
        for name, url in replace(order, urls=urls).entries(taken).items()
    }
    settings["mcpServers"] = servers if order.only_ours else table(settings, "mcpServers") | servers
    if allowed := _listed(settings, "allowed"):
        settings["mcp"]["allowed"] = [*allowed, *servers]

    only = [f"--allowed-mcp-server-names={','.join(servers) or NO_SERVER}"]
    kept = [*home.glob(".gemini/*"), *home.glob(".agents"), *home.glob(".env")]
    return Plan(
        args=[*(only if order.only_ours else ()), *order.args],
        environment={"GEMINI_CLI_HOME": str(order.scratch)},
        files={order.scratch / SETTINGS: json.dumps(settings, indent=2)},
        added={f"A copy of {home / SETTINGS}, in GEMINI_CLI_HOME,": {"mcpServers": servers}},
        links={
            order.scratch / path.relative_to(home): path for path in kept if path != home / SETTINGS
        },
    )


def _listed(settings: Json, key: str) -> list[str]:
    names = table(settings, "mcp").get(key)
    return list(map(str, names)) if isinstance(names, list) else []


LAUNCHER = Launcher(
    plan=plan,
    headless=(),
    headless_marks=("-p", "--prompt"),
    own_variables=("GEMINI_", "GOOGLE_"),
)
