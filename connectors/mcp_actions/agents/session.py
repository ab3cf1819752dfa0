"""A gateway on a loopback port of this process, for one agent and as long as it runs."""

import hmac
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcp_actions import policy
from mcp_actions.agents.gateway.guard import Guard
from mcp_actions.agents.gateway.http import PATH, GatewayApp
from mcp_actions.agents.listening import answering
from mcp_actions.caller import Caller
from mcp_actions.credentials.masking import remember
from mcp_actions.workspace import Workspace, find_root


@dataclass(frozen=True)
class AgentSession:
    url: str
    """All servers, with tools named `<server>__<tool>`."""
    token: str = field(repr=False)
    """Sent as `Authorization: Bearer …`. It is stored nowhere, and ends with the session."""

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    def url_for(self, server: str) -> str:
        """One server, with its tools under their own names."""
        return f"{self.url}/{server}"


@contextmanager
def agent_session(
    *,
    persona: str | None = None,
    project: str | None = None,
    search: bool = False,
    workspace: str | Path | None = None,
) -> Iterator[AgentSession]:
    """Give an agent library this workspace's servers, under the rules for the `workflow` audience.

    A tool set to Ask waits for a person in the inbox. With `search`, only `search_tools` and
    `execute_tool` are listed.
    """
    from mcp_actions.runtime.workspaces import workspace_at  # with Prefect, unlike `serving`

    ws = workspace_at(find_root(Path(workspace) if workspace else None))
    caller = Caller(name="agent_session", audience="workflow", persona=persona, project=project)
    with serving(ws, caller, search=search) as session:
        yield session


@contextmanager
def serving(
    ws: Workspace, caller: Caller, *, search: bool = False, prompt: bool = True
) -> Iterator[AgentSession]:
    """Serve `caller` until the block ends. Without `prompt`, every Ask goes to the inbox."""
    policy.check_caller(ws.registry, caller)
    caller = replace(caller, session=secrets.token_hex(8))
    token = secrets.token_urlsafe(32)
    remember(token)

    async def authenticate(given: str) -> Caller | None:
        return caller if hmac.compare_digest(given.encode(), token.encode()) else None

    app = GatewayApp(ws, authenticate, search=search, prompt=prompt)
    # It listens from here on, so an agent that is quicker than the server just waits.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}{PATH}"
        with answering(Guard(app), listener, app):
            yield AgentSession(url, token)
