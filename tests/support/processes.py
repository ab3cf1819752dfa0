"""Other people's servers as real processes, and ways to tell that a process is gone."""

import os
import socket
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.support.scripted import wait_until

# Some Node programs have no setting for their address, and would listen on every interface.
# This hook lies below `listen`, which turns asynchronous when it is given a host.
LOOPBACK_ONLY = """
const { Server } = require("node:net");
const bind = Server.prototype._listen2;
Server.prototype._listen2 = function (address, port, family, ...rest) {
  return bind.call(this, "127.0.0.1", port, 4, ...rest);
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


def kill_with_descendants(process):
    if process.poll() is None:
        root = psutil.Process(process.pid)
        root.suspend()  # so that it starts no more
        for each in [*root.children(recursive=True), root]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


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


@pytest.fixture(scope="session")
def node_on_loopback(tools, tmp_path_factory):
    """The command for a Node whose servers only this machine can reach."""
    preload = tmp_path_factory.mktemp("node") / "loopback.cjs"
    preload.write_text(LOOPBACK_ONLY)
    return [str(tools / "node/bin/node"), "--require", str(preload)]


@pytest.fixture
def everything(tools, node_on_loopback, listening):
    """`everything("stdio" | "streamable" | "sse")` is a registry entry for that npm server."""
    script = tools / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
    command = [*node_on_loopback, str(script)]

    def start(transport):
        if transport == "stdio":
            return {"command": command[0], "args": [*command[1:], "stdio"]}
        mode, path = {"streamable": ("streamableHttp", "mcp"), "sse": ("sse", "sse")}[transport]
        port = listening(lambda _: [*command, mode])
        return {"url": f"http://127.0.0.1:{port}/{path}"}

    return start
