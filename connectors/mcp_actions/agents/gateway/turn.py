"""One request of an agent, and the way back to that agent while it is being served."""

import asyncio
from collections import deque
from collections.abc import Mapping
from typing import Any, get_args

from mcp import MCPError
from mcp.shared.dispatcher import DispatchContext
from mcp.shared.jsonrpc_dispatcher import progress_token_from_params
from mcp.types import METHOD_NOT_FOUND, LoggingLevel

from mcp_actions import limits
from mcp_actions.credentials.masking import mask
from mcp_actions.errors import RequestRefused
from mcp_actions.files import Json

Context = DispatchContext[Any]

_NEEDS = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
_LEVELS: tuple[str, ...] = get_args(LoggingLevel)  # from the mildest up


class Turn:
    """In the handshake era, where a question is a request of ours to the agent."""

    modern = False

    def __init__(self, context: Context, params: Json, capabilities: Json, log_level: Any) -> None:
        self.context = context
        self.params = params
        self.capabilities = capabilities
        self.log_level = log_level
        self.progress_token = progress_token_from_params(params)
        self._unsent: deque[tuple[str, Json]] = deque(maxlen=limits.UNSENT_NOTIFICATIONS)
        self._sender: asyncio.Task[None] | None = None

    @property
    def takes_questions(self) -> bool:
        return not self.capabilities.keys().isdisjoint(_NEEDS.values())

    def can_answer(self, method: str, params: Mapping[str, Any]) -> bool:
        declared = self.capabilities.get(_NEEDS.get(method, ""))
        if not isinstance(declared, dict):
            return False
        # An elicitation capability that names no mode means forms.
        return method != "elicitation/create" or params.get("mode", "form") in (
            declared or ["form"]
        )

    async def question(self, method: str, params: Json) -> Json:
        """The agent's answer. Raises `RequestRefused` if it cannot or will not give one."""
        if not self.can_answer(method, params):
            message = f"This agent does not support {method}."
            raise RequestRefused(message, raw={"code": METHOD_NOT_FOUND, "message": message})
        await self.flush()
        return await self._ask(method, params)

    async def _ask(self, method: str, params: Json) -> Json:
        try:
            return await self.context.send_raw_request(method, params)
        except MCPError as error:
            raw = error.error.model_dump(exclude_none=True)
            raise RequestRefused(error.message, raw=raw) from error

    def progress(self, progress: float, total: float | None, message: str | None) -> None:
        report = {"progress": progress, "total": total, "message": message and mask(message)}
        given = {key: value for key, value in report.items() if value is not None}
        self._notify("notifications/progress", {"progressToken": self.progress_token, **given})

    def log(self, entry: Json) -> None:
        if (
            self.log_level in _LEVELS
            and entry.get("level") in _LEVELS[_LEVELS.index(self.log_level) :]
        ):
            self._notify("notifications/message", entry)

    async def flush(self) -> None:
        """Wait until the notifications so far are out. After the answer they would be dropped."""
        if self._sender:
            await self._sender

    def _notify(self, method: str, params: Json) -> None:
        self._unsent.append((method, params))
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_in_order())

    async def _send_in_order(self) -> None:
        try:
            while self._unsent:
                await self.context.notify(*self._unsent.popleft())
        finally:
            self._sender = None
