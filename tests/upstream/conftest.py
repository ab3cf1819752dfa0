import pytest

from mcp_actions import loop
from mcp_actions.caller import PERSON

WAYS = {
    "stdio": {},
    "stdio-2026": {"era": "modern"},
    "http": {"transport": "http"},
    "http-streams": {"transport": "http", "answers": "sse"},
    "http-2026": {"transport": "http", "era": "modern"},
    "sse": {"transport": "sse"},
}


class Client:
    """One registered server, reached through a workspace's real pool."""

    def __init__(self, workspace, server, **settings):
        workspace.add("crm", server, **settings)
        self.ws = workspace.open()
        self.pool = self.ws.pool

    @property
    def server(self):
        return self.ws.registry.servers["crm"]

    def request(self, name, arguments=None, *, caller=PERSON, timeout=60, **options):
        params = {"name": name, "arguments": arguments or {}}
        return self.pool.request(
            self.server, caller, "tools/call", params, timeout=timeout, **options
        )

    def call(self, name, arguments=None, **options):
        return loop.run(self.request(name, arguments, **options))

    def data(self, name, arguments=None, **options):
        return self.call(name, arguments, **options)["structuredContent"]

    def listing(self):
        return loop.run(self.pool.listing(self.server, PERSON))

    def close(self):
        loop.run(self.pool.close())


@pytest.fixture
def connect(workspace, caplog):
    yield lambda server, **settings: Client(workspace, server, **settings)
    # asyncio only logs a failed callback or a forgotten task, and a user would see that.
    assert [r.getMessage() for r in caplog.get_records("call") if r.levelname == "ERROR"] == []


@pytest.fixture(params=WAYS)
def way(request):
    """The options of a scripted server, for each transport and era."""
    return WAYS[request.param]
