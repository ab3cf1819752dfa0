"""OpenCode takes settings from a variable, and merges them key by key into the user's."""

import json
import re
from pathlib import Path
from typing import Any

from mcp_actions.agents.launch.plans import CALL_SECONDS, Launcher, Order, Plan
from mcp_actions.errors import SetupError
from mcp_actions.files import Json
from mcp_actions.operations.client_files import parse, settings_in, table

VARIABLE = "OPENCODE_CONFIG_CONTENT"
FILES = ("opencode.json", "opencode.jsonc")
HAS_POLICIES = (2, 2, 3)


def plan(order: Order) -> Plan:
    found = re.search(r"(\d+)\.(\d+)\.(\d+)", order.query("--version"))
    if not found:
        raise SetupError("`opencode --version` gave no version, and its settings depend on that.")
    version = tuple(map(int, found.groups()))
    if order.only_ours and version < HAS_POLICIES:
        raise SetupError(
            f"OpenCode {found[0]} cannot leave out its own servers, so it was not started. "
            "--only-ours and --locked-down need 2.2.3 or newer."
        )

    given = parse(order.environment.get(VARIABLE, ""), VARIABLE)
    servers = {
        name: {"type": "remote", "url": url, "headers": order.headers, "oauth": False}
        for name, url in order.entries(_own_names(order, given)).items()
    }
    args = list(order.args)
    added: Json
    if version < (2,):
        timeout = {"timeout": CALL_SECONDS * 1000}
        added = {"mcp": {name: entry | timeout for name, entry in servers.items()}}
    else:
        added = {"mcp": {"servers": servers}}
        # The shared background service would not see the variable.
        args.insert(1 if args[:1] == ["run"] else 0, "--standalone")
    if order.only_ours:
        added["policies"] = [
            {"action": "mcp.use", "resource": "*", "effect": "deny"},
            *({"action": "mcp.use", "resource": name, "effect": "allow"} for name in servers),
        ]
    content = json.dumps(_merged(given, added))
    return Plan(args=args, environment={VARIABLE: content}, added={VARIABLE: added})


def _merged(given: Any, added: Any) -> Any:
    if isinstance(given, dict) and isinstance(added, dict):
        return given | {key: _merged(given.get(key), value) for key, value in added.items()}
    return given + added if isinstance(given, list) and isinstance(added, list) else added


def _own_names(order: Order, given: Json) -> list[str]:
    base = Path(order.environment.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    folders = [base / "opencode", *order.upward(".", ".opencode")]
    files = [folder / name for folder in folders for name in FILES]
    if chosen := order.environment.get("OPENCODE_CONFIG"):
        files.append(Path(chosen))
    return [
        name
        for settings in (given, *map(settings_in, files))
        for name in (*table(settings, "mcp"), *table(settings, "mcp", "servers"))
    ]


LAUNCHER = Launcher(
    plan=plan,
    headless=("run",),
    headless_marks=("run",),
    own_variables=("OPENCODE_", "ANTHROPIC_", "OPENAI_", "OPENROUTER_", "GEMINI_", "AWS_"),
)
