"""Other people's servers as real processes, and ways to tell that a process is gone."""

import os
import socket
import subprocess

import psutil
import pytest

from tests.support.scripted import wait_until

# The `everything` server has no setting for its address, and would listen on every interface.
LOOPBACK_ONLY = """
const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, Number(port), "127.0.0.1", rest.find((x) => typeof x === "function"));
};
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def listening():
    """Starts `command(port)` with PORT set, waits until it listens, and returns the port."""
    started = []

    def start(command):
        port = free_port()
        process = subprocess.Popen(
            [str(word) for word in command(port)],
            env={**os.environ, "PORT": str(port)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        started.append(process)
        wait_until(lambda: process.poll() is not None or is_listening(port), 90)
        assert process.poll() is None
        return port

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def everything(tools, listening, tmp_path_factory):
    """`everything("stdio" | "streamable" | "sse")` is a registry entry for that npm server."""
    node = tools / "node/bin/node"
    script = tools / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
    preload = tmp_path_factory.mktemp("everything") / "loopback.cjs"
    preload.write_text(LOOPBACK_ONLY)

    def start(transport):
        if transport == "stdio":
            return {"command": str(node), "args": [str(script), "stdio"]}
        mode, path = {"streamable": ("streamableHttp", "mcp"), "sse": ("sse", "sse")}[transport]
        port = listening(lambda _: [node, "--require", preload, script, mode])
        return {"url": f"http://127.0.0.1:{port}/{path}"}

    return start
