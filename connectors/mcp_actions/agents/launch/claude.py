"""Claude Code takes its servers from a file, in which they outrank its own of the same name."""

import json

from mcp_actions.agents.launch.plans import Launcher, Order, Plan

RESERVED = ("workspace",)


def plan(order: Order) -> Plan:
    entries = order.entries(RESERVED)
    servers = {
        name: {"type": "http", "url": url, "headers": order.headers}
        for name, url in entries.items()
    }
    file = order.scratch / "mcp.json"
    # Both options take any number of values, so neither may stand open before the user's prompt.
    args = ["--mcp-config", str(file)] if entries or order.only_ours else []
    if entries:
        args.append("--allowedTools=" + ",".join(f"mcp__{name}__*" for name in entries))
    if order.only_ours:
        args.append("--strict-mcp-config")
    settings = {"mcpServers": servers}
    return Plan(
        args=[*args, *order.args], files={file: json.dumps(settings)}, added={str(file): settings}
    )


LAUNCHER = Launcher(
    plan=plan,
    headless=("-p",),
    headless_marks=("-p", "--print"),
    own_variables=("ANTHROPIC_", "CLAUDE_", "AWS_"),
)
