"""The SDK's dispatcher, with a cheaper way to wait for an answer.

For each request, its own `send_raw_request` builds a pair of streams, a cancel scope and a clock,
which cost as much as all the rest of a call. Matching answers to requests, progress and the end
of the connection stay with the SDK. This leans on its private names, hence the narrow version pin.
"""

import asyncio
from typing import Any, cast

from mcp import ConnectionClosedError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher, _Failure, _Outcome, _Pending
from mcp.shared.message import ClientMessageMetadata
from mcp.types import CONNECTION_CLOSED, JSONRPCRequest

from mcp_actions.files import Json
from mcp_actions.upstream.exchange import OnProgress


class _Slot(asyncio.Future[_Outcome]):
    """Stands in for the stream into which the dispatcher puts an outcome."""

    def send_nowait(self, outcome: _Outcome) -> None:
        if not self.done():
            self.set_result(outcome)


class Dispatcher(JSONRPCDispatcher[Any]):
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
