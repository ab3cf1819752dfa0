"""The servers of the soak, and what goes wrong with them."""

import time
from contextlib import suppress
from functools import partial

import psutil

from tests.support.authorization import ProtectedServer
from tests.support.authorization_server import AuthorizationServer
from tests.support.scripted import ScriptedServer, tool

TIMEOUT = 5
TOKEN_LIFETIME = 30
MARK = {"mark": "string"}
# The slow ones let answers overtake each other.
TOOLS = [
    tool("read", MARK, read_only=True),
    tool("slow_read", MARK, read_only=True, does={"progress": 2, "sleep": 0.2}),
    tool("post", MARK),
    tool("slow_post", MARK, does={"sleep": 0.2}),
    tool("keep", MARK, read_only=True, does={"set": True}),
    tool("recall", MARK, read_only=True, does={"get": True}),
]
GARBAGE = {
    "broken JSON": {"raw": '\xff\x00{"unfinished'},
    "a result that is no object": {"raw": "[1]"},
    "HTTP 502": {"status": 502},
    "a cut link": {"drop": True},
}


class Upstreams:
    def __init__(self, folder):
        self.provider = AuthorizationServer(lifetime=TOKEN_LIFETIME)
        self.servers = {
            "pipe": ScriptedServer(folder / "pipe", TOOLS, noise=["Starting up"]),
            "new_pipe": ScriptedServer(folder / "new_pipe", TOOLS, era="modern"),
            "web": ScriptedServer(folder / "web", TOOLS, "http"),
            "new_web": ScriptedServer(folder / "new_web", TOOLS, "http", "modern", answers="sse"),
            "old_web": ScriptedServer(folder / "old_web", TOOLS, "sse"),
            "crm": ProtectedServer(folder / "crm", self.provider, TOOLS),
        }

    def close(self):
        for server in [*self.servers.values(), self.provider]:
            server.stop()

    def faults(self):
        """(What happens, to which server, how.) Each returns once the server is sound again."""
        for name, server in self.servers.items():
            if name != "crm":  # it lives in this process
                yield "killed", name, partial(_kill, server)
                yield "hangs", name, partial(_hang, server)
            for kind, does in GARBAGE.items():
                if server.port or "status" not in does:
                    yield f"sends {kind}", name, partial(_garble, server, does)
        yield "hangs for good", "pipe", partial(_signal, self.servers["pipe"], "suspend")
        yield "access tokens end early", "crm", self.provider.end_access_tokens
        yield "token endpoint fails", "crm", self._fail_refreshes

    def _fail_refreshes(self):
        self.provider.token_answer = 503, {}
        self.provider.end_access_tokens()
        time.sleep(3)
        self.provider.token_answer = None


def _signal(server, action):
    """To each of its processes: on stdio, every caller has started one."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.cmdline()[: len(server.command)] == server.command:
                getattr(process, action)()


def _kill(server):
    _signal(server, "kill")
    if server.port:
        server.stop()
        time.sleep(3)
        server.start()


def _hang(server):
    """Past the deadline, so that answers arrive for calls that were given up."""
    _signal(server, "suspend")
    time.sleep(TIMEOUT + 1)
    _signal(server, "resume")


def _garble(server, does):
    server.change(on={"tools/call": does})
    time.sleep(2)
    server.change(on=None)
