"""The gateway beside FastMCP's proxy and supergateway, on the same upstream.

Ours runs as users run it: rules, argument checks, token checks and the call log are on. Where
both peers can do a job, the figure is beside the faster one.
"""

import os
import socket
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from shlex import join

import orjson
import psutil

from tests.benchmarks.figures import Figure, medians, scratch, show
from tests.benchmarks.gateway_clients import HttpClient, StdioClient, in_parallel
from tests.support.scripted import ROWS_SCHEMA, ScriptedServer, tool, wait_until
from tests.support.workspaces import ScratchWorkspace

TOOLS = [
    tool("small", {"text": "string"}, ["text"], read_only=True),
    tool("rows", read_only=True, output=ROWS_SCHEMA, does={"rows": 5000}),
    tool("huge", read_only=True, does={"size": 20_000_000}),
    tool("deep", read_only=True, does={"depth": 60}),
    tool("image", read_only=True, does={"image": 2_000_000}),
    tool("upload", {"rows": {"type": "array", "items": {"type": "object"}}}, does={"text": "ok"}),
]
# What is called, with what, and how often in a round.
CALLS = {
    "small call": ("small", {"text": "hello"}, 300),
    "1 MB of rows": ("rows", {}, 5),
    "20 MB of text": ("huge", {}, 1),
    "JSON 60 levels deep": ("deep", {}, 5),
    "2 MB image": ("image", {}, 5),
    "10,000-row argument": ("upload", {"rows": [{"n": n} for n in range(10_000)]}, 2),
}
TARGET = 2
HIGHER_TARGETS = {"Gateway on stdio: small call": 5, "Gateway on stdio: 1 MB of rows": 4}
RULES = {"agents": True, "default": "block", "tools": {"*": "allow", "delete_*": "block"}}
OURS = [sys.executable, "-m", "mcp_actions"]

# As its manual has it. The upstreams stay alive between calls. Giving it a connected client saves
# a little on small calls, but makes it check large results against their schema.
FASTMCP = """
import json, sys
from fastmcp import FastMCP
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy

proxies = [
    create_proxy(each.get("url") or StdioTransport(each["command"], each["args"]))
    for each in json.loads(sys.argv[1])
]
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


def fastmcp(servers):
    return [sys.executable, "-c", FASTMCP, orjson.dumps([s.entry for s in servers]).decode()]


def supergateway(folder, *options):
    tools = Path(os.environ.get("MCP_ACTIONS_TEST_TOOLS", Path(__file__).parents[2] / ".ci/tools"))
    preload = folder / "loopback.cjs"
    preload.write_text(ON_LOOPBACK)
    program = tools / "node_modules/supergateway/dist/index.js"
    node = tools / "node/bin/node", "--no-warnings", "--require", preload
    return [*node, program, "--logLevel", "none", *options]


def on_pipes(stack, workspace, command):
    return stack.enter_context(closing(StdioClient(command, workspace.environment()))).greet()


def faster_of(peers, jobs, each):
    if len(peers) == 1:
        return next(iter(peers))
    trial = medians(*(jobs[name] for name in peers), rounds=3, each=max(each // 30, 1))
    return min(zip(trial, peers, strict=True))[1]


def compare_calls(setting, ours, peers, direct, without=()):
    """`direct` is a client of the upstream itself."""
    for what, (called, arguments, each) in CALLS.items():
        if called in without:
            continue
        params = {"name": called, "arguments": arguments}
        jobs = {
            name: partial(client.request, "tools/call", **params)
            for name, client in {"ours": ours, "direct": direct, **peers}.items()
        }
        peer = faster_of(peers, jobs, each)
        if each > 1:
            medians(jobs["ours"], jobs[peer], rounds=1, each=each)  # long enough for a JIT
        racing = jobs["ours"], jobs[peer], jobs["direct"]
        *times, floor = medians(*racing, rounds=5 if each == 1 else 9, each=each)
        name = f"Gateway on {setting}: {what}"
        yield Figure(name, *times, peer, at_least=HIGHER_TARGETS.get(name, TARGET), floor=floor)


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
        ours, theirs = (on_pipes(stack, workspace, command) for command in commands)
        direct = on_pipes(stack, workspace, server.command)
        yield from compare_calls("stdio", ours, {"FastMCP proxy": theirs}, direct)


def over_http_upstream(folder):
    with ExitStack() as stack:
        server = ScriptedServer(folder / "remote", TOOLS, "http", record=False)
        stack.callback(server.stop)
        workspace = ScratchWorkspace(folder / "over_http")
        workspace.add("bench", server, **RULES)
        workspace.sync()
        ours = on_pipes(stack, workspace, [*OURS, "gateway", "--server", "bench"])
        commands = {
            "FastMCP proxy": fastmcp([server]),
            "supergateway": supergateway(folder, "--streamableHttp", server.url),
        }
        peers = {name: on_pipes(stack, workspace, command) for name, command in commands.items()}
        direct = stack.enter_context(closing(HttpClient(server.port, "/mcp", ""))).greet()
        yield from compare_calls("stdio, HTTP upstream", ours, peers, direct)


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
            on_pipes(stack, workspace, command)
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


def on_http(workspace, server):
    token = workspace.cli("token", "create", "benchmark").stdout.strip()
    options = "--stdio", join(server.command), "--outputTransport", "streamableHttp", "--stateful"
    peer = supergateway(workspace.root, *options, "--port")
    with ExitStack() as stack:
        env = workspace.environment()
        addresses = (
            (listening(stack, [*OURS, "serve", "--mcp-http", "--port"], env), "/mcp/bench"),
            (listening(stack, peer, env), "/mcp"),
        )

        def connect(address):
            return stack.enter_context(closing(HttpClient(*address, token)))

        clients = [connect(address).greet() for address in addresses]
        # supergateway takes no request over 100 kB.
        peers, direct = {"supergateway": clients[1]}, on_pipes(stack, workspace, server.command)
        yield from compare_calls("HTTP", clients[0], peers, direct, without=["upload"])

        # In one session, or supergateway would start 64 upstreams where we start one.
        crowds = [[connect(address) for _ in range(64)] for address in addresses]
        for first, crowd in zip(clients, crowds, strict=True):
            for number, client in enumerate(crowd, 1):
                client.head, client.sent = first.head, number * 10**6
        times = medians(*(lambda crowd=crowd: in_parallel(crowd, 2000) for crowd in crowds))
        name = "Gateway on HTTP: small call, 64 clients at once"
        yield Figure(name, *(each / 2000 for each in times), "supergateway", at_least=TARGET)


def measure():
    with scratch() as folder:
        server = ScriptedServer(folder / "upstream", TOOLS, record=False)
        workspace = ScratchWorkspace(folder / "workspace")
        workspace.add("bench", server, **RULES)
        workspace.sync()
        yield from on_stdio(workspace, server)
        yield from on_http(workspace, server)
        yield from over_http_upstream(folder)
        yield from with_many_tools(folder)


if __name__ == "__main__":
    show(measure())
