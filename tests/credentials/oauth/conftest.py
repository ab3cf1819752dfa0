import pytest

from mcp_actions import loop
from mcp_actions.caller import PERSON
from mcp_actions.calls.records import Call
from mcp_actions.operations import sign_in as operations
from tests.support.authorization import approve, sign_in
from tests.support.scripted import tool

TOOLS = [tool("search", {"query": "string"}, read_only=True), tool("post", {"text": "string"})]


class Crm:
    """A protected server registered as "crm", and a long-running process that calls it."""

    def __init__(self, workspace, server):
        self.workspace, self.server, self.provider = workspace, server, server.provider
        self.running = workspace.open()

    def sign_in(self, ask=approve):
        return sign_in(self.workspace, "crm", ask)

    def sign_in_expired(self):
        """Leave a grant whose access token has already run out."""
        usual, self.provider.lifetime = self.provider.lifetime, 0.001
        self.sign_in()
        self.provider.lifetime = usual

    def sign_out(self):
        return operations.logout(self.workspace.open(), PERSON, "crm")

    def call(self, name="post", **options):
        return loop.run(self.running.calls.call(Call("crm", name, {}, PERSON, **options))).raw

    def request(self, name="post", timeout=30):
        """One attempt, without the call path's patience."""
        server, params = self.running.registry.server("crm"), {"name": name, "arguments": {}}
        return self.running.pool.request(server, PERSON, "tools/call", params, timeout=timeout)

    def state(self):
        fresh = self.workspace.open()
        return fresh.sign_ins.state(fresh.registry.server("crm"))

    def inbox(self):
        return [item.title for item in self.workspace.open().inbox.open_items()]


@pytest.fixture
def crm(workspace, protected):
    """`crm(oauth={...}, **options)`: the registry's `oauth` table, and `protected`'s options."""

    def start(oauth=None, suffix="", **options):
        server = protected(TOOLS, **options)
        workspace.add("crm", {"url": server.url + suffix}, **({"oauth": oauth} if oauth else {}))
        return Crm(workspace, server)

    return start
