"""The SDK's dispatcher, on asyncio's own futures and tasks.

For each request it would build anyio streams, cancel scopes and task handles, which cost as much
as all the rest of a call. Routing, progress, errors and the end of the connection stay with the
SDK. This leans on its private names, hence the narrow range of versions in pyproject.toml.
"""

import asyncio
import math
from collections.abc import Callable
from typing import Any, cast

from mcp import ConnectionClosedError
from mcp.shared.dispatcher import OnNotifyIntercept, OnRequest
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher, _Failure, _Outcome, _Pending
from mcp.shared.message import ClientMessageMetadata
from mcp.types import CONNECTION_CLOSED, JSONRPCRequest

from mcp_actions.files import Json
from mcp_actions.upstream.exchange import OnProgress
from mcp_actions.upstream.link import Link


class _Slot(asyncio.Future[_Outcome]):
    """Stands in for the stream into which the dispatcher puts an outcome."""

    def send_nowait(self, outcome: _Outcome) -> None:
        if not self.done():
            self.set_result(outcome)


class Dispatcher(JSONRPCDispatcher[Any]):
    def __init__(self, link: Link, *, most_requests: float = math.inf) -> None:
        """While `most_requests` of the other side wait for their answers, more are ignored."""
        super().__init__(link, link, inline_methods=frozenset({"initialize"}))
        self._handlers: set[asyncio.Task[None]] = set()
        self._room = most_requests

    async def serve(self, on_request: OnRequest, on_notification: OnNotifyIntercept) -> None:
        """Until the link ends. `on_notification` hears each one in order, and returns True."""
        try:
            await self.run(on_request, _never_called, on_notification)
        finally:
            for handler in self._handlers:
                handler.cancel()
            await asyncio.gather(*self._handlers, return_exceptions=True)

    async def request(
        self,
        method: str,
        params: Json,
        headers: dict[str, str] | None,
        on_progress: OnProgress | None,
    ) -> Json:
        """Raises MCPError like `send_raw_request`. A cancellation is passed on to the server."""
        if self._closed:
            raise ConnectionClosedError(CONNECTION_CLOSED, "Connection closed")
        request_id = self._allocate_id()
        slot = _Slot()
        pending = self._pending[request_id] = _Pending(cast(Any, slot), cast(Any, None))
        if on_progress:

            async def report(progress: float, total: float | None, message: str | None) -> None:
                on_progress(progress, total, message)

            pending.on_progress = report
            params = {**params, "_meta": {**params.get("_meta", {}), "progressToken": request_id}}
        message = JSONRPCRequest(jsonrpc="2.0", id=request_id, method=method, params=params or None)
        try:
            await self._write(message, ClientMessageMetadata(headers=headers) if headers else None)
            outcome = await slot
        except asyncio.CancelledError:
            # No link waits to send a notification, so this cannot hold up the cancellation.
            await self._cancel_outbound(request_id, "caller cancelled", None)
            raise
        finally:
            self._pending.pop(request_id, None)
        if isinstance(outcome, _Failure):
            raise outcome.error_type.from_error_data(outcome.error)
        return outcome

    async def _dispatch_request(self, *args: Any, **kwargs: Any) -> None:
        if self._room > 0:
            self._room -= 1
            await super()._dispatch_request(*args, **kwargs)

    async def _handle_request(self, *args: Any, **kwargs: Any) -> None:
        try:
            await super()._handle_request(*args, **kwargs)
        finally:
            self._room += 1

    def _spawn(self, fn: Callable[..., Any], *args: object, sender_ctx: object) -> None:
        handler = asyncio.create_task(fn(*args))
        self._handlers.add(handler)
        handler.add_done_callback(self._handlers.discard)


async def _never_called(*_: object) -> None:
    """For notifications that were not taken already, of which there are none."""
