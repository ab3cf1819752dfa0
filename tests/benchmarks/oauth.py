"""A call with OAuth on, beside the same call with a fixed header, to the same server."""

from mcp_actions import loop
from mcp_actions.caller import PERSON
from mcp_actions.calls.records import Call
from tests.benchmarks.figures import Figure, medians, scratch, show
from tests.support.authorization import ProtectedServer, sign_in
from tests.support.authorization_server import AuthorizationServer
from tests.support.scripted import ScriptedServer, tool
from tests.support.workspaces import ScratchWorkspace

TOOLS = [tool("small", {"text": "string"}, read_only=True)]
CALLS = 200


def measure():
    with scratch() as folder:
        provider = AuthorizationServer()
        front = ProtectedServer(folder / "front", provider)
        workspace = ScratchWorkspace(folder / "workspace")
        workspace.add("signed", front, oauth=True)
        sign_in(workspace, "signed")
        token = next(token for token in provider.issued if token.startswith("at"))

        # From here on a process of its own answers at that address, so as not to share our GIL.
        server = ScriptedServer(folder / "server", TOOLS, "http", bearer=token, record=False)
        front.stop()
        server.port = front.port
        server.restart()
        workspace.add("fixed", server, headers={"Authorization": f"Bearer {token}"})
        workspace.sync()
        calls = workspace.open().calls

        async def series(name):
            for _ in range(CALLS):
                await calls.call(Call(name, "small", {"text": "hi"}, PERSON))

        try:
            signed, fixed = medians(
                lambda: loop.run(series("signed")), lambda: loop.run(series("fixed")), rounds=21
            )
        finally:
            workspace.close()
            server.stop()
            provider.stop()
    return [Figure("Call with OAuth", signed / CALLS, fixed / CALLS, "fixed header", at_most=1.1)]


if __name__ == "__main__":
    show(measure())
