"""What the two HTTP transports share: requests, and what each outcome says about them."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2
from mcp.shared._httpx_utils import SERVER_URL_EXTENSION, redirect_location, stream_within_origin
from mcp.types import JSONRPCMessage, JSONRPCNotification, JSONRPCRequest

from mcp_actions import limits
from mcp_actions.credentials.masking import mask
from mcp_actions.errors import ActionError
from mcp_actions.upstream.clients import CONNECT_WAIT, Clients
from mcp_actions.upstream.exchange import TOO_LARGE, Exchange, LinkFailure
from mcp_actions.upstream.link import Link, to_messages

logger = logging.getLogger(__name__)

EVENT_STREAM = "text/event-stream"

TURNED_AWAY = frozenset(
    {301, 307, 308, *range(400, 409), 410, 411, 413, 414, 415, 421, 425, 426, 428, 429, 431, 451}
)
"""Statuses that prove a request was not acted on. Proxies give any 5xx after passing one on."""

RETRY_AFTER = 1.0  # for a 429 that names no time
PARTING_WAIT = 2.0  # for cancellations and the end of the session to reach the server
EXCERPT_BYTES = 64 * 1024


def media_type(response: httpx2.Response) -> str:
    content_type: str = response.headers.get("content-type", "")
    return content_type.partition(";")[0].strip().lower()


async def read_body(response: httpx2.Response) -> bytes:
    chunks, size = [], 0
    async for chunk in response.aiter_bytes():
        chunks.append(chunk)
        size += len(chunk)
        if size > limits.MESSAGE_BYTES:
            raise LinkFailure(TOO_LARGE, retryable=False)
    return b"".join(chunks)


async def events(response: httpx2.Response) -> AsyncIterator[httpx2.ServerSentEvent]:
    try:
        async for event in httpx2.EventSource(response, max_event_size=limits.MESSAGE_BYTES):
            yield event
    except httpx2.SSEError as error:
        raise LinkFailure(TOO_LARGE, retryable=False) from error


def messages_in(event: httpx2.ServerSentEvent) -> list[JSONRPCMessage]:
    return to_messages(event.data.encode()) if event.event == "message" and event.data else []


def refusal(response: httpx2.Response, body: bytes, *, stale: bool = False) -> LinkFailure:
    status = response.status_code
    said = f"answered HTTP {status} {httpx2.codes.get_reason_phrase(status)}".rstrip()
    if location := redirect_location(response):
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


def not_mcp(response: httpx2.Response) -> LinkFailure:
    kind = media_type(response) or "no content"
    return LinkFailure(
        f"answered HTTP {response.status_code} with {kind}, which is no MCP answer.",
        status=response.status_code,
        retryable=False,
    )


def _retry_after(header: str) -> float:
    with suppress(ValueError, OverflowError):
        if header.replace(".", "", 1).isdecimal():
            return float(header)
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return RETRY_AFTER


def _tracing(exchange: Exchange) -> Any:
    """Follows each try of one request, also those made for a redirect or with a fresh token."""

    async def trace(step: str, details: dict[str, Any]) -> None:
        if step.endswith("send_request_body.started"):
            if exchange.ended:  # its caller has been told that it never left
                raise LinkFailure("was not sent an abandoned request.")
            # Not a proxy's CONNECT, which carries the same extensions.
            exchange.may_have_run |= details["request"].method == b"POST"
        elif step.endswith("receive_response_headers.complete"):
            exchange.may_have_run &= details["return_value"][1] not in TURNED_AWAY

    return trace


class HttpLink(Link):
    def __init__(self, url: str, clients: Clients) -> None:
        super().__init__()
        self._url = url
        self._clients = clients
        self._tasks: set[asyncio.Task[None]] = set()
        self._notices: set[asyncio.Task[None]] = set()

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
        url: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        exchange: Exchange | None = None,
    ) -> AsyncIterator[httpx2.Response]:
        """Follows redirects only within the origin, so that credentials never leave it."""
        extensions: dict[str, Any] = {SERVER_URL_EXTENSION: self._url}
        if exchange:
            extensions["trace"] = _tracing(exchange)
        client = self._clients.borrow()
        try:
            async with stream_within_origin(
                client, method, url, headers=headers, content=body, extensions=extensions
            ) as response:
                yield response
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.LocalProtocolError):
            # Not chained: these quote the value, which may be a secret.
            raise LinkFailure(
                "has a `url` or a header that is not valid.", retryable=False
            ) from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            place = httpx2.URL(url).netloc.decode()
            cause = str(error).rstrip(".") or "no reply"
            raise LinkFailure(f"cannot be reached at {place}: {cause}.") from None
        except (LinkFailure, ActionError):
            raise
        except Exception as error:  # a reset while connecting is an AttributeError in anyio
            raise LinkFailure(f"dropped the connection ({type(error).__name__}).") from None
        finally:
            self._clients.give_back(client)

    def _is_awaited(self, message: JSONRPCMessage) -> bool:
        """Requests are, and the end of the handshake, which no request may overtake."""
        notifies = isinstance(message, JSONRPCNotification)
        return isinstance(message, JSONRPCRequest) or (notifies and not self.version)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _send_notice(self, post: Coroutine[Any, Any, None]) -> None:
        """Nobody waits for a cancellation to arrive, least of all the caller who gave up."""
        self._notices.add(self._spawn(asyncio.wait_for(post, CONNECT_WAIT)))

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
