"""A call as it enters the call path, and its answer."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from mcp_actions.caller import Caller
from mcp_actions.files import Json

if TYPE_CHECKING:
    from mcp_actions.calls.journal import Attempt
    from mcp_actions.listings.records import Tool

OnProgress = Callable[[float, float | None, str | None], None]
OnQuestion = Callable[[str, Json], Awaitable[Json]]


@dataclass(slots=True)
class Call:
    server: str
    tool: str
    arguments: Json
    caller: Caller
    approved: bool = False
    """A person has approved exactly this call."""
    timeout: float | None = None
    """Replaces the server's `timeout`. A call that runs out of it is not repeated."""
    on_progress: OnProgress | None = None
    on_question: OnQuestion | None = None
    capabilities: Json | None = None
    """What the agent behind this call can be asked."""
    rounds: Json | None = None
    """For an agent that carries a server's `input_required` rounds itself: its answers so far."""
    meta: Json | None = None
    definition: Tool | None = None
    """What the server says about a tool that is not in the pinned listing."""
    allow_unlisted: bool = False
    attempt: Attempt | None = None
    """Inside a flow run: the attempt under which a write is journalled."""
    gate: Callable[[], AbstractAsyncContextManager[object]] | None = None
    """Entered around each send, for limits that hold across processes."""
    checked: bool = False
    """The arguments have passed `Calls.check`."""

    @property
    def title(self) -> str:
        return f"{self.server}.{self.tool}"


@dataclass(slots=True)
class Answer:
    raw: Json
    """The result as the server sent it, `isError` included."""
    origin: Literal["sent", "replayed", "dry_run"] = "sent"
    record: str | None = None
    """The journal's record of this write."""

    @property
    def failed(self) -> bool:
        return self.raw.get("isError") is True
