"""One HTTP request and its response: plain JSON, unless there is something to say before it."""

import asyncio
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import anyio
from mcp import MCPError
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.transport_context import TransportContext
from mcp.types import INTERNAL_ERROR, RequestId
from starlette.types import Receive, Send

from mcp_actions.agents.gateway.guard import send_json
from mcp_actions.files import Json
from mcp_actions.upstream.wire import encode

PATIENCE = 0.05  # most calls end sooner, and so never pay for a task that watches their socket
KEEP_ALIVE = 15.0  # shorter than the idle time-outs of common proxies

Replies = dict[RequestId, asyncio.Future[Json]]
"""Our requests to one agent that await its answer, which comes in a POST of its own."""

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]
_question_ids = count(1)


class Exchange:
    """The SDK's `DispatchContext`, straight on an ASGI call.

    Use it as a context manager round the work. `abort` then cancels that work and no more.
    """

    transport = TransportContext(kind="streamable-http", can_send_request=True)
    message_metadata = None

    def __init__(
        self,
        receive: Receive,
        send: Send,
        request_id: RequestId | None,
        *,
        streams: bool,
        replies: Replies | None = None,
        ends_with_socket: bool = True,
    ) -> None:
        self.request_id = request_id
        self._receive = receive
        self._send = send
        self._can_stream = streams
        self._replies = replies
        self._ends_with_socket = ends_with_socket
        self._streaming = self._over = self._aborted = False
        self._watcher: asyncio.Task[None] | None = None

    def __enter__(self) -> "Exchange":
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._timer = task.get_loop().call_later(PATIENCE, self._start_watching)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        self._over = True
        self._timer.cancel()
        if self._watcher:
            self._watcher.cancel()
            self._watcher = None  # its traceback leads back here
        return self._aborted and self._task.uncancel() == 0 and kind is asyncio.CancelledError

    def abort(self) -> None:
        if not self._aborted and not self._over:
            self._aborted = True
            self._task.cancel()

    @property
    def can_send_request(self) -> bool:
        return self._replies is not None and self._can_stream and not self._over

    @property
    def cancel_requested(self) -> anyio.Event:
        return anyio.Event()  # never set: cancellation interrupts the work instead

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        await self._emit({"method": method, "params": params} if params else {"method": method})

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        """Says nothing. An upstream's progress goes through `Turn`, which keeps it in order."""

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> Json:
        if self._replies is None or not self.can_send_request:
            raise NoBackChannelError(method)
        question = next(_question_ids)
        awaited = self._replies[question] = asyncio.get_running_loop().create_future()
        try:
            await self._emit({"id": question, "method": method, "params": params or {}})
            reply: Json = await awaited
        except asyncio.CancelledError:
            await self.notify("notifications/cancelled", {"requestId": question})
            raise
        finally:
            del self._replies[question]
        match reply:
            case {"result": dict() as result}:
                return result
            case {"error": {"code": int() as code, "message": str() as message}}:
                raise MCPError(code, message)
        raise MCPError(INTERNAL_ERROR, "The agent's answer is neither a result nor an error.")

    async def open_stream(self) -> None:
        if not self._streaming:
            self._streaming = True
            start = {"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS}
            await self._send(start)

    async def finish(
        self, outcome: Json | None, status: int = 200, headers: Iterable[tuple[bytes, bytes]] = ()
    ) -> None:
        """End the response with a `result` or an `error`, or with nothing for aborted work."""
        if outcome is None:
            await self.open_stream()
            await self._send({"type": "http.response.body"})
            return
        body = encode({"jsonrpc": "2.0", "id": self.request_id, **outcome})
        if self._streaming:
            await self._send({"type": "http.response.body", "body": _event(body)})
        else:
            await send_json(self._send, status, body, headers)

    async def _emit(self, message: Json) -> None:
        await self._stream(_event(encode({"jsonrpc": "2.0", **message})))

    async def _stream(self, data: bytes) -> None:
        if self._can_stream and not self._over:
            await self.open_stream()
            await self._send({"type": "http.response.body", "body": data, "more_body": True})

    def _start_watching(self) -> None:
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while True:
            try:
                async with asyncio.timeout(KEEP_ALIVE):
                    if (await self._receive())["type"] == "http.disconnect":
                        break
            except TimeoutError:
                await self._stream(b": waiting\n\n")
        if self._ends_with_socket:
            self.abort()


def _event(body: bytes) -> bytes:
    return b"event: message\ndata: %b\n\n" % body
