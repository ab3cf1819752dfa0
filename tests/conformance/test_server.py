"""The official conformance suite's server scenarios, through the gateway.

Every scenario that the suite scores passes. `MISSES` explains those that it only reports.
"""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from mcp_actions.agents.gateway.guard import Guard
from mcp_actions.agents.gateway.http import GatewayApp
from mcp_actions.agents.listening import answering
from mcp_actions.caller import PERSON, Caller
from mcp_actions.operations import log

FIXTURE = Path(__file__).with_name("fixture_server.py")
MISSES = {
    "tasks-": "The gateway does not offer the Tasks extension.",
    "json-schema-2020-12": "It wants a root `allOf` kept, which model APIs refuse: we flatten it.",
}


@contextmanager
def gateway_for_a_client_without_tokens(ws):
    """The suite cannot send a token, so one is added to each of its requests."""

    async def authenticate(token):
        return Caller(name="conformance")

    app = GatewayApp(ws, authenticate)

    async def with_token(scope, receive, send):
        headers = [*scope["headers"], (b"authorization", b"Bearer suite")]
        await Guard(app)({**scope, "headers": headers}, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp/fixture"
        with answering(with_token, listener, app):
            yield url


@pytest.mark.parametrize(
    ("suite", "era", "options", "scenarios"),
    [
        ("conformance-2025", "legacy", [], 30),
        ("conformance-2026", "modern", ["--requirements", "2026-07-28"], 37),
    ],
)
def test_server_scenarios_pass(workspace, tools, tmp_path, suite, era, options, scenarios):
    fixture = {"command": sys.executable, "args": ["-W", "ignore", str(FIXTURE), era]}
    workspace.add("fixture", fixture, agents=True, default="allow")
    workspace.sync()
    ws = workspace.open()
    assert ws.listings.pinned("fixture")
    program = [tools / "node/bin/node", tools / "node_modules" / suite / "dist/index.js"]
    results = tmp_path / "results"

    with gateway_for_a_client_without_tokens(ws) as url:
        done = subprocess.run(
            [*program, "server", "--url", url, "--output-dir", results, *options],
            capture_output=True,
            text=True,
            timeout=120,
        )

    passed, missed = 0, {}
    for report in results.glob("*/checks.json"):
        checks = json.loads(report.read_text())
        faults = [
            f"{check['id']}: {check.get('errorMessage')}"
            for check in checks
            if check["status"] in ("FAILURE", "WARNING")
        ]
        if faults and not report.parent.name.removeprefix("server-").startswith(tuple(MISSES)):
            missed[report.parent.name] = faults
        passed += not faults
    assert missed == {}
    assert passed >= scenarios
    assert done.returncode == 0, done.stdout[-3000:]

    # Some scenarios take any text for an answer, also our word that the upstream is down.
    ws.call_log.flush()
    outcomes = {call.outcome for call in log.calls(ws, PERSON, limit=500).calls}
    assert outcomes <= {"ok", "tool_error", "request_refused"}
