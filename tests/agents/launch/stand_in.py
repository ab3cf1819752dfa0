"""Stands in for Claude Code and OpenCode: reads its servers as their manuals say they do.

It follows the JSON in STAND_IN (`version`, `calls`, `wait`, `status`), and prints what it saw.
"""

import json
import os
import signal
import sys
import time
import urllib.request
from pathlib import Path

script = json.loads(os.environ.get("STAND_IN", "{}"))
args = sys.argv[1:]
if args == ["--version"]:
    print(script.get("version", "2.3.0"))
    sys.exit()


def configured():
    if "--mcp-config" in args:
        return json.loads(Path(args[args.index("--mcp-config") + 1]).read_text())["mcpServers"]
    mcp = json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT", "{}")).get("mcp", {})
    return mcp.get("servers", mcp)


class Connection:
    def __init__(self, entry):
        self.url = entry["url"]
        self.headers = entry["headers"] | {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        client = {"name": "stand-in", "version": "1"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)

    def ask(self, method, **params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        request = urllib.request.Request(self.url, body.encode(), self.headers)
        with urllib.request.urlopen(request) as response:
            if session := response.headers["Mcp-Session-Id"]:
                self.headers["Mcp-Session-Id"] = session
            text = response.read().decode()
        return json.loads(text.rpartition("data:")[2] if text[0] != "{" else text)


servers = configured()
connections = {name: Connection(entry) for name, entry in servers.items()}
seen = {
    "args": args,
    "cwd": str(Path.cwd()),
    "env": dict(os.environ),
    "terminal": sys.stdin.isatty(),
    "stdin": None if sys.stdin.isatty() else sys.stdin.read(),
    "servers": servers,
    "tools": sorted(
        f"mcp__{name}__{tool['name']}"
        for name, connection in connections.items()
        for tool in connection.ask("tools/list")["result"]["tools"]
    ),
    "answers": [
        connections[server].ask("tools/call", name=tool, arguments={})
        for server, tool in script.get("calls", ())
    ],
}
if "wait" in script:
    signal.signal(signal.SIGINT, lambda *_: os.write(1, b"interrupted\n"))
    Path(script["wait"]).touch()
print(json.dumps(seen), flush=True)
while "wait" in script and Path(script["wait"]).exists():
    time.sleep(0.05)
if script.get("status"):
    print("out of credit", file=sys.stderr)
sys.exit(script.get("status", 0))
