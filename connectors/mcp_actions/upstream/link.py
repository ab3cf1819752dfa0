"""What every transport shares: bytes to the messages of the SDK's dispatcher, and back.

The SDK's own transports validate and copy each payload, lose the HTTP status, and cannot tell
whether a request left. Sending a write only once depends on the last two.
"""

import asyncio
import logging
import re
from abc import ABC, abstractmethod
from collections import deque
from typing import Any, Self

from mcp.shared.message import ServerMessageMetadata, SessionMessage
from mcp.types import (
    PARSE_ERROR,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
)
from pydantic import ValidationError

from mcp_actions.upstream import wire
from mcp_actions.upstream.exchange import Exchange, LinkFailure

logger = logging.getLogger(__name__)

_OPENERS = (b"{", b"[")
_UNPRINTABLE = bytes([*range(0x21), *range(0x7F, 0x100)])
_VERSION = rb'(?:,?\s*"jsonrpc"\s*:\s*"2\.0"\s*,?\s*)?'
_ID = rb'"id"\s*:\s*(\d{1,18})\s*'
_ID_FIRST = re.compile(rb"\{\s*" + _VERSION + _ID + rb",?\s*" + _VERSION + rb'"(?:result|error)"')
_ID_LAST = re.compile(_ID + _VERSION + rb"\}\s*$")
_ANSWER_FIRST = re.compile(rb"\{\s*" + _VERSION + rb'"(?:result|error)"')
_ENVELOPE_BYTES = 200


def to_bytes(message: JSONRPCMessage) -> bytes:
    fields = vars(message)
    if fields.get("params", True) is None:
        fields = {name: value for name, value in fields.items() if name != "params"}
    elif isinstance(message, JSONRPCError):
        fields = {**fields, "error": message.error.model_dump(exclude_none=True)}
    return wire.encode(fields)


def _to_message(fields: Any) -> JSONRPCMessage:
    """Checks the envelope. The payload is neither walked nor copied."""
    if not isinstance(fields, dict):
        raise ValueError("it is not an object")
    try:
        if "method" in fields:
            kind = JSONRPCNotification if fields.get("id") is None else JSONRPCRequest
            return kind.model_validate(fields)
        if fields.get("error") is not None:
            return JSONRPCError(jsonrpc="2.0", id=fields.get("id"), error=fields["error"])
        return JSONRPCResponse.model_validate(fields)
    except ValidationError:
        raise ValueError("it is not a JSON-RPC message") from None


def to_messages(data: bytes | bytearray) -> list[JSONRPCMessage]:
    """Nothing for noise. An unreadable answer becomes an error, so that its call does not hang."""
    if not data.startswith(_OPENERS):
        data = data.lstrip(_UNPRINTABLE)
        if not data.startswith(_OPENERS):  # a flood of log lines must not hold up the loop
            return []
    try:
        value = wire.decode(data)
        return [_to_message(fields) for fields in (value if type(value) is list else [value])]
    except ValueError as error:
        found = _ID_FIRST.match(data) or (
            _ANSWER_FIRST.match(data) and _ID_LAST.search(data[-_ENVELOPE_BYTES:])
        )
        if not found:
            logger.debug("Skipped %d bytes that are no MCP message.", len(data))
            return []
        # No server can put an exception into `data`, so this is not mistaken for its answer.
        failure = LinkFailure(f"sent an answer that cannot be read: {error}.", retryable=False)
        unreadable = ErrorData(code=PARSE_ERROR, message="Unreadable answer", data=failure)
        return [JSONRPCError(jsonrpc="2.0", id=int(found[1]), error=unreadable)]


class Link(ABC):
    """A transport, as both the read stream and the write stream of a dispatcher."""

    has_headers = False
    """Whether each message has HTTP headers of its own."""

    def __init__(self) -> None:
        self.alive = True
        self.version = ""
        self.farewell = "closed the connection."
        """Why it ended, worded like a LinkFailure."""
        self._ended = False
        self._inbox: deque[SessionMessage] = deque()
        self._waiter: asyncio.Future[None] | None = None
        self._loop = asyncio.get_running_loop()

    @abstractmethod
    async def send(self, item: SessionMessage, /) -> None:
        """Raises LinkFailure, and keeps `may_have_run` of the current exchange up to date."""

    @abstractmethod
    async def close(self) -> None:
        """Let go of everything, in bounded time."""

    @abstractmethod
    async def open(self) -> None:
        """Raises LinkFailure. The link must be closed whether or not this succeeds."""

    async def settle(self, version: str, *, expect_questions: bool) -> None:
        """Called once the handshake has agreed on a protocol version."""
        self.version = version

    def review(self, exchange: Exchange) -> None:  # noqa: B027
        """Called when the link has ended under a request, to clear `may_have_run` on proof."""

    def last_words(self) -> str:
        """What else the server said that may explain a failure, to append to a message."""
        return ""

    def _deliver(self, message: JSONRPCMessage, exchange: Exchange | None = None) -> None:
        # Where the transport shows which call a question belongs to, the question says so.
        asks = exchange is not None and isinstance(message, JSONRPCRequest)
        metadata = ServerMessageMetadata(request_context=exchange) if asks else None
        self._inbox.append(SessionMessage(message, metadata))
        self._wake()

    def _end(self) -> None:
        self.alive = False
        self._ended = True
        self._wake()

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    async def __anext__(self) -> SessionMessage:
        while not self._inbox:
            if self._ended:
                raise StopAsyncIteration
            self._waiter = self._loop.create_future()
            await self._waiter
        return self._inbox.popleft()

    def __aiter__(self) -> Self:
        return self

    receive = __anext__

    async def aclose(self) -> None:
        self._end()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        self._end()
