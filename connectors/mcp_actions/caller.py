"""The acting party: who asks for a call or an operation."""

from dataclasses import dataclass
from typing import Literal

from mcp_actions.errors import Blocked

Audience = Literal["interactive", "workflow", "pm"]
Context = Literal["session", "chat", "http"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Caller:
    """People and flows answer to a server's `workflows` rules, agents to every policy layer."""

    kind: Literal["person", "flow", "agent"] = "agent"
    name: str = ""
    """The flow, token or agent, for the call log."""
    admin: bool = False
    audience: Audience = "interactive"
    context: Context = "session"
    persona: str | None = None
    project: str | None = None
    locked_down: bool = False
    no_ask: bool = False
    session: str = ""
    """Callers share an upstream connection, and so its state, only when this is equal."""
    flow_run: str | None = None

    @property
    def label(self) -> str:
        return f"{self.kind}:{self.name}" if self.name else self.kind

    def require_admin(self) -> None:
        if not self.admin:
            raise Blocked(
                "This needs an admin. Create a token with `mcp-actions token create NAME --admin`."
            )


PERSON = Caller(kind="person", admin=True)
"""Whoever runs the command."""
