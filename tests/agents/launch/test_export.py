import json
import subprocess
import tomllib

import pytest

from mcp_actions.agents.launch.exports import export
from mcp_actions.caller import PERSON, Caller
from mcp_actions.operations import importing

KEYS = {
    "claude": "mcpServers",
    "claude-desktop": "mcpServers",
    "cursor": "mcpServers",
    "gemini": "mcpServers",
    "vscode": "servers",
    "opencode": "mcp",
    "codex": "mcp_servers",
}


@pytest.mark.parametrize("client", KEYS)
def test_settings_are_in_the_clients_format_and_hold_no_value(workspace, monkeypatch, client):
    monkeypatch.setenv("CRM_TOKEN", "kX93mfe02Lq1")
    workspace.add("crm", {"command": "crm", "env": {"T": "${CRM_TOKEN}"}}, agents=True)
    ws = workspace.open()

    exported = export(ws, Caller(), client)

    settings = (tomllib if client == "codex" else json).loads(exported.text)
    assert list(settings[KEYS[client]]) == ["mcp-actions"]
    assert exported.variables == ("CRM_TOKEN",)
    assert ("CRM_TOKEN" in exported.text) == (client in ("codex", "gemini"))
    assert "kX93mfe02Lq1" not in exported.text
    importing.import_text(ws, PERSON, exported.text, format=client)
    assert ws.registry.server("mcp-actions").args[-3:] == ("--workspace", str(ws.root), "gateway")


def test_the_exported_command_serves_that_caller_from_anywhere(workspace, slack, tmp_path):
    workspace.set("personas.reader.tools", ["mcp__slack__search"])
    printed = workspace.cli("export", "--for", "claude-desktop", "--persona", "reader").stdout
    entry = json.loads(printed)["mcpServers"]["mcp-actions"]
    client = {"name": "desktop", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}

    with subprocess.Popen(
        [entry["command"], *entry["args"]],
        env=entry["env"],
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as gateway:
        for number, (method, params) in enumerate({"initialize": hello, "tools/list": {}}.items()):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=gateway.stdin, flush=True)
            answer = json.loads(gateway.stdout.readline())

    assert [tool["name"] for tool in answer["result"]["tools"]] == ["slack__search"]
