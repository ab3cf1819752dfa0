"""Servers that we did not script: one on the Python SDK, and npm's `everything`."""

import sys

import psutil
import pytest

from mcp_actions.caller import Caller
from mcp_actions.errors import OutcomeUnknown
from mcp_actions.upstream import handshake
from tests.support.scripted import wait_until

SDK_SERVER = """
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("real", log_level="ERROR")

@server.tool()
async def add(a: int, b: int, context: Context) -> int:
    await context.report_progress(1, 2, "half")
    return a + b

@server.tool()
async def wait(marker: str) -> None:
    try:
        await anyio.sleep_forever()
    finally:
        Path(marker).touch()

if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
"""


async def only_initialize(session):
    await session.initialize()


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_sdk_server_in_both_eras(workspace, connect, listening, monkeypatch, transport):
    script = str(workspace.script(SDK_SERVER))
    entry = {"command": sys.executable, "args": [script]}
    if transport == "http":
        port = listening(lambda port: [sys.executable, script, port])
        entry = {"url": f"http://127.0.0.1:{port}/mcp"}
    for modern in (True, False):
        if not modern:  # this server speaks both, and would always be met in the newer
            monkeypatch.setattr(handshake, "negotiate_auto", only_initialize)
        crm = connect(entry)
        assert list(crm.listing().tools) == ["add", "wait"]
        reports = []
        result = crm.call("add", {"a": 1, "b": 2}, on_progress=lambda *r, to=reports: to.append(r))
        assert (result["structuredContent"], reports) == ({"result": 3}, [(1, 2, "half")])
        assert ("resultType" in result) == modern
        marker = workspace.root / f"cancelled-{modern}"
        with pytest.raises(OutcomeUnknown):
            crm.call("wait", {"marker": str(marker)}, timeout=1)
        wait_until(marker.exists)


@pytest.mark.parametrize("transport", ["stdio", "streamable", "sse"])
def test_everything(everything, connect, transport):
    crm = connect(everything(transport))
    sockets = [s for child in psutil.Process().children() for s in child.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} <= {"127.0.0.1"}
    listing = crm.listing()
    assert listing.resources
    assert listing.prompts
    assert crm.call("echo", {"message": "hi"})["content"][0]["text"] == "Echo: hi"
    steps = []
    crm.call(
        "trigger-long-running-operation",
        {"duration": 0.2, "steps": 2},
        on_progress=lambda step, *_: steps.append(step),
    )
    assert steps == [1, 2]

    async def answer(method, params):
        return {"action": "accept", "content": {"name": "Ada"}}

    asked = crm.call("trigger-elicitation-request", caller=Caller(session="a"), on_question=answer)
    assert "Ada" in str(asked["content"])
