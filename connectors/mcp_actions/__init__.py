"""MCP tools as typed Prefect tasks, and a gateway for agents, on one sign-in."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mcp_actions.errors import (
    ActionError,
    BatchError,
    Blocked,
    InvalidArguments,
    OutcomeUnknown,
    ServerUnavailable,
    SetupError,
    SignInRequired,
    ToolError,
    UnexpectedResult,
)

if TYPE_CHECKING:
    from mcp_actions.agent_tasks import run_agent
    from mcp_actions.agents.session import agent_session
    from mcp_actions.runtime import UNSET, Action, Result

__all__ = [
    "UNSET",
    "Action",
    "ActionError",
    "BatchError",
    "Blocked",
    "InvalidArguments",
    "OutcomeUnknown",
    "Result",
    "ServerUnavailable",
    "SetupError",
    "SignInRequired",
    "ToolError",
    "UnexpectedResult",
    "agent_session",
    "run_agent",
]

# These load Prefect or the SDK, which most commands never need.
_LAZY = {
    "UNSET": "runtime",
    "Action": "runtime",
    "Result": "runtime",
    "agent_session": "agents.session",
    "run_agent": "agent_tasks",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
