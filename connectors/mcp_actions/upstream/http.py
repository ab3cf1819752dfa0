"""What the two HTTP transports share: requests, and what each outcome says about them."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import Any

from aiohttp import ClientPayloadError, ClientResponse, StreamReader
from mcp.types import JSONRPCMessage, JSONRPCNotification, JSONRPCRequest
from yarl import URL

from mcp_actions import limits
from mcp_actions.credentials.masking import mask
from mcp_actions.errors import ActionError
from mcp_actions.upstream.addresses import redirect_target
from mcp_actions.upstream.client import CONNECT_WAIT, Client
from mcp_actions.upstream.events import Event, read_events
from mcp_actions.upstream.exchange import TOO_LARGE, Exchange, LinkFailure
from mcp_actions.upstream.link import Link, to_messages

logger = logging.getLogger(__name__)

EVENT_STREAM = "text/event-stream"

RETRY_AFTER = 1.0  # for a 429 that names no time
PARTING_WAIT = 2.0  # for cancellations and the end of the session to reach the server
SOCKETS_ASIDE = 32  # for cancellations, and for answers to the server's requests
EXCERPT_BYTES = 64 * 1024


def succeeded(response: ClientResponse) -> bool:
    return 200 <= response.status < 300


def media_type(response: ClientResponse) -> str:
    return response.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_body(response: ClientResponse) -> bytes:
    chunks, size = [], 0
    while chunk := await response.content.readany():
        chunks.append(chunk)
        size += len(chunk)
        if size > limits.MESSAGE_BYTES:
            raise LinkFailure(TOO_LARGE, retryable=False)
    return b"".join(chunks)


def events(response: ClientResponse) -> AsyncIterator[Event]:
    return read_events(_chunks(response.content))


async def _chunks(stream: StreamReader) -> AsyncIterator[bytes]:
    try:
        while chunk := await stream.readany():
            yield chunk
    except ClientPayloadError:
        yield stream._read_nowait(-1)  # what came before the break, which aiohttp would withhold
        raise


def messages_in(event: Event) -> list[JSONRPCMessage]:
    return to_messages(event.data) if event.kind == b"message" else []


def refusal(response: ClientResponse, body: bytes, *, stale: bool = False) -> LinkFailure:
    status = response.status
    said = f"answered HTTP {status} {responses.get(status, '')}".rstrip()
    if target := redirect_target(response):
        location = target.with_query(None).with_fragment(None)  # may hold secrets
        said += f", to {location}. That was not followed: if it is the server, make it the `url`"
    elif body and media_type(response) != "text/html":
        excerpt = mask(body[:EXCERPT_BYTES].decode(errors="replace"))
        said += ": " + " ".join(excerpt.split())[:300].rstrip(".")
    return LinkFailure(
        f"{said}.",
        status=status,
        stale=stale or status == 401,
        retryable=status in (408, 425, 429) or status >= 500,
        retry_after=_retry_after(response.headers.get("retry-after", ""))
        if status == 429
        else None,
    )


def not_mcp(response: ClientResponse) -> LinkFailure:
    kind = media_type(response) or "no content"
    return LinkFailure(
        f"answered HTTP {response.status} with {kind}, which is no MCP answer.",
        status=response.status,
        retryable=False,
    )


def _retry_after(header: str) -> float:
    with suppress(ValueError, OverflowError):
        if header.replace(".", "", 1).isdecimal():
            return float(header)
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return RETRY_AFTER


class HttpLink(Link):
    def __init__(self, client: Client) -> None:
        super().__init__()
        self._url = client.url
        self._client = client
        self._tasks: set[asyncio.Task[None]] = set()
        self._notices: set[asyncio.Task[None]] = set()
        self._sockets_aside = asyncio.Semaphore(SOCKETS_ASIDE)

    async def close(self) -> None:
        self.alive = False
        with suppress(TimeoutError, LinkFailure, ActionError):
            async with asyncio.timeout(PARTING_WAIT):
                await asyncio.gather(*self._notices, return_exceptions=True)
                await self._part()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._end()

    async def _part(self) -> None:
        """Tell the server that we are leaving."""

    @asynccontextmanager
    async def _request(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | None = None,
        exchange: Exchange | None = None,
    ) -> AsyncIterator[ClientResponse]:
        try:
            async with await self._client.request(method, url, headers, body, exchange) as response:
                yield response
        except (LinkFailure, ActionError):
            raise
        except Exception as error:
            raise LinkFailure(f"dropped the connection ({type(error).__name__}).") from None

    def _is_awaited(self, message: JSONRPCMessage) -> bool:
        """Requests are, and the end of the handshake, which no request may overtake."""
        notifies = isinstance(message, JSONRPCNotification)
        return isinstance(message, JSONRPCRequest) or (notifies and not self.version)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    async def _send_aside(
        self, message: JSONRPCMessage, post: Callable[[], Awaitable[None]]
    ) -> None:
        """Nobody hears of a failure. Nor waits, for a cancellation: its caller has given up."""

        async def send() -> None:
            async with asyncio.timeout(CONNECT_WAIT), self._sockets_aside:
                await post()

        self._notices.add(task := self._spawn(send()))
        if not isinstance(message, JSONRPCNotification):
            await asyncio.wait([task])

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._notices.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.debug("A background request failed: %s", mask(str(error)))

    async def _carry(self, work: Coroutine[Any, Any, None], done: asyncio.Future[None]) -> None:
        """Run `work` as a task of this link, and wait until it ends or sets `done`."""

        def finish(task: asyncio.Task[None]) -> None:
            if done.done():
                return
            if task.cancelled():
                done.set_exception(LinkFailure(self.farewell, stale=True))
            elif error := task.exception():
                done.set_exception(error)
            else:
                done.set_result(None)

        task = self._spawn(work)
        task.add_done_callback(finish)
        try:
            await done
        except asyncio.CancelledError:
            task.cancel()
            raise
