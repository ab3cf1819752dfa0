"""The gateway beside FastMCP's proxy (stdio) and supergateway (HTTP), on the same upstream.

Ours runs as users run it: rules, argument checks, token checks and the call log are on. The
client does as little as it can, but parses every answer.
"""

import os
import selectors
import socket
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from shlex import join

import httptools
import orjson
import psutil

from tests.benchmarks.figures import Figure, medians, scratch, show
from tests.support.scripted import ROWS_SCHEMA, ScriptedServer, tool, wait_until
from tests.support.workspaces import ScratchWorkspace

TOOLS = [
    tool("small", {"text": "string"}, ["text"], read_only=True),
    tool("rows", read_only=True, output=ROWS_SCHEMA, does={"rows": 5000}),
    tool("huge", read_only=True, does={"size": 20_000_000}),
    tool("upload", {"rows": {"type": "array", "items": {"type": "object"}}}, does={"text": "ok"}),
]
# What is called, with what, how often in a round, and the targets on stdio and on HTTP.
CALLS = {
    "small call": ("small", {"text": "hello"}, 300, 5, 1.2),
    "1 MB of rows": ("rows", {}, 5, 4, 2),
    "20 MB of text": ("huge", {}, 1, None, None),
    "10,000-row argument": ("upload", {"rows": [{"n": n} for n in range(10_000)]}, 2, None, None),
}
RULES = {"agents": True, "default": "block", "tools": {"*": "allow", "delete_*": "block"}}
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "benchmark", "version": "1"},
}
OURS = [sys.executable, "-m", "mcp_actions"]

# As its manual has it. The upstreams stay alive between calls. Giving it a connected client saves
# a little on small calls, but makes it check large results against their schema.
FASTMCP = """
import json, sys
from fastmcp import FastMCP
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy

proxies = [create_proxy(StdioTransport(each[0], each[1:])) for each in json.loads(sys.argv[1])]
server = proxies[0] if len(proxies) == 1 else FastMCP("all")
for number, proxy in enumerate(proxies if len(proxies) > 1 else []):
    server.mount(proxy, namespace=f"s{number}")
server.run(show_banner=False, log_level="ERROR")
"""
# supergateway listens on every address, and has no option against it.
ON_LOOPBACK = """
const { Server } = require("net"), listen = Server.prototype.listen;
Server.prototype.listen = function (port, ready) {
  return listen.call(this, port, "127.0.0.1", ready);
};
"""


class Client:
    sent = 0

    def start(self, method, params):
        self.sent += 1
        self.write({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params})

    def finish(self):
        reply = self.read()
        assert "result" in reply and not reply["result"].get("isError"), str(reply)[:500]
        return reply["result"]

    def request(self, method, **params):
        self.start(method, params)
        return self.finish()

    def greet(self):
        self.request("initialize", **HELLO)
        self.notify({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return self


class StdioClient(Client):
    def __init__(self, command, env):
        self.process = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1 << 20
        )

    def write(self, message):
        self.process.stdin.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))
        self.process.stdin.flush()

    notify = write

    def read(self):
        while "id" not in (message := orjson.loads(self.process.stdout.readline())):
            pass
        return message

    def close(self):
        self.process.communicate(timeout=60)


class HttpClient(Client):
    """One kept-alive connection. The `on_` methods are httptools' callbacks."""

    def __init__(self, port, path, token):
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.parser = httptools.HttpResponseParser(self)
        self.head = (
            f"POST {path} HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\nauthorization: Bearer {token}\r\n"
            "content-type: application/json\r\naccept: application/json, text/event-stream\r\n"
        ).encode()

    def on_header(self, name, value):
        if name.lower() == b"mcp-session-id" and b"mcp-session-id" not in self.head:
            self.head += b"mcp-session-id: %b\r\nmcp-protocol-version: 2025-06-18\r\n" % value

    def on_body(self, part):
        self.parts.append(part)

    def on_message_complete(self):
        self.complete = True

    def write(self, message):
        body = orjson.dumps(message)
        self.parts, self.complete = [], False
        self.socket.sendall(b"%bcontent-length: %d\r\n\r\n%b" % (self.head, len(body), body))

    def receive(self):
        data = self.socket.recv(1 << 18)
        assert data, "the server closed the connection"
        self.parser.feed_data(data)

    def notify(self, message):
        self.write(message)
        while not self.complete:
            self.receive()

    def read(self):
        while not self.complete:
            self.receive()
        body = b"".join(self.parts)
        return orjson.loads(body[body.index(b"{") :])

    def close(self):
        self.socket.close()


def fastmcp(servers):
    return [sys.executable, "-c", FASTMCP, orjson.dumps([s.command for s in servers]).decode()]


def compare_calls(transport, ours, theirs, peer):
    for name, (called, arguments, each, *targets) in CALLS.items():
        # supergateway takes no request over 100 kB.
        if transport == "HTTP" and called == "upload":
            continue
        params = {"name": called, "arguments": arguments}
        jobs = [
            lambda c=client, p=params: c.request("tools/call", **p) for client in (ours, theirs)
        ]
        medians(*jobs, rounds=1, each=each)  # long enough for a JIT
        times = medians(*jobs, rounds=3 if each == 1 else 7, each=each)
        target = targets[transport == "HTTP"]
        yield Figure(f"Gateway on {transport}: {name}", *times, peer, at_least=target)


def on_stdio(workspace, server):
    commands = [*OURS, "gateway", "--server", "bench"], fastmcp([server])
    starts = [], []
    for _ in range(5):
        for command, taken in zip(commands, starts, strict=True):
            began = time.perf_counter()
            with closing(StdioClient(command, workspace.environment())) as client:
                assert len(client.greet().request("tools/list")["tools"]) == len(TOOLS)
                taken.append((time.perf_counter() - began) * 1000)
    name = "Gateway on stdio: start to first tool list"
    yield Figure(name, *map(statistics.median, starts), "FastMCP proxy", at_least=1.1)

    with ExitStack() as stack:
        clients = [
            stack.enter_context(closing(StdioClient(command, workspace.environment()))).greet()
            for command in commands
        ]
        yield from compare_calls("stdio", *clients, "FastMCP proxy")


def with_many_tools(folder):
    workspace = ScratchWorkspace(folder / "many")
    fields = {
        f"field_{n}": {"type": "string", "description": "What it holds. " * 4} for n in range(6)
    }
    servers = [
        ScriptedServer(
            folder / f"s{n}", [tool(f"tool_{t}", fields) for t in range(50)], record=False
        )
        for n in range(20)
    ]
    for number, server in enumerate(servers):
        workspace.add(f"s{number}", server, **RULES)
    workspace.sync()

    with ExitStack() as stack:
        ours, theirs = (
            stack.enter_context(closing(StdioClient(command, workspace.environment()))).greet()
            for command in ([*OURS, "gateway"], fastmcp(servers))
        )
        assert {len(client.request("tools/list")["tools"]) for client in (ours, theirs)} == {1000}
        times = medians(lambda: ours.request("tools/list"), lambda: theirs.request("tools/list"))
        yield Figure("Gateway: listing 1,000 tools", *times, "FastMCP proxy", at_least=10)
        idle = psutil.Process(ours.process.pid).memory_info().rss / 1e6
        yield Figure("Gateway: idle with 1,000 tools", idle, 150, "the bound", "MB", at_most=1)


def listening(stack, command, env):
    """Start a server, with a free port as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = stack.enter_context(subprocess.Popen([*command, str(port)], env=env, **quiet))
    stack.callback(process.terminate)
    connections = psutil.Process(process.pid).net_connections
    [address] = wait_until(lambda: [c.laddr for c in connections() if c.status == "LISTEN"])
    assert address == ("127.0.0.1", port)
    return port


def in_parallel(clients, calls):
    """Keep each client busy until `calls` have been answered."""
    call = {"name": "small", "arguments": {"text": "hello"}}
    with selectors.DefaultSelector() as selector:
        for client in clients:
            selector.register(client.socket, selectors.EVENT_READ, client)
            client.start("tools/call", call)
        answered = 0
        while answered < calls:
            for key, _ in selector.select():
                key.data.receive()
                if key.data.complete:
                    key.data.finish()
                    answered += 1
                    if answered + len(clients) <= calls:
                        key.data.start("tools/call", call)


def on_http(workspace, server, tools):
    token = workspace.cli("token", "create", "benchmark").stdout.strip()
    supergateway = [
        *(tools / "node/bin/node", "--require", workspace.script(ON_LOOPBACK, "loopback.cjs")),
        *(tools / "node_modules/supergateway/dist/index.js", "--stdio", join(server.command)),
        *("--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none", "--port"),
    ]
    with ExitStack() as stack:
        env = workspace.environment()
        addresses = (
            (listening(stack, [*OURS, "serve", "--mcp-http", "--port"], env), "/mcp/bench"),
            (listening(stack, supergateway, env), "/mcp"),
        )

        def connect(address):
            return stack.enter_context(closing(HttpClient(*address, token)))

        clients = [connect(address).greet() for address in addresses]
        yield from compare_calls("HTTP", *clients, "supergateway")

        # In one session, or supergateway would start 64 upstreams where we start one.
        crowds = [[connect(address) for _ in range(64)] for address in addresses]
        for first, crowd in zip(clients, crowds, strict=True):
            for number, client in enumerate(crowd, 1):
                client.head, client.sent = first.head, number * 10**6
        times = medians(*(lambda crowd=crowd: in_parallel(crowd, 2000) for crowd in crowds))
        name = "Gateway on HTTP: small call, 64 clients at once"
        yield Figure(name, *(each / 2000 for each in times), "supergateway", at_least=1.2)


def measure():
    tools = Path(os.environ.get("MCP_ACTIONS_TEST_TOOLS", Path(__file__).parents[2] / ".ci/tools"))
    with scratch() as folder:
        server = ScriptedServer(folder / "upstream", TOOLS, record=False)
        workspace = ScratchWorkspace(folder / "workspace")
        workspace.add("bench", server, **RULES)
        workspace.sync()
        yield from on_stdio(workspace, server)
        yield from on_http(workspace, server, tools)
        yield from with_many_tools(folder)


if __name__ == "__main__":
    show(measure())
