"""The Streamable HTTP transport, in both protocol eras."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import ClientResponse
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import (
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCRequest,
    JSONRPCResponse,
)
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from mcp_actions.errors import ServerUnavailable
from mcp_actions.upstream import http
from mcp_actions.upstream.exchange import CURRENT, Exchange, LinkFailure
from mcp_actions.upstream.link import to_bytes, to_messages

SESSION = "mcp-session-id"
POSTING = {"accept": f"application/json, {http.EVENT_STREAM}"}

RESUME_AFTER = 1.0  # unless the server names its own delay
RESUME_FAILURES = 2
LONGEST_PAUSE = 60.0
HEALTHY_LIFE = 5.0  # streams that keep ending sooner are reopened ever more slowly
LISTEN_WAIT = 0.5  # some servers send no headers until they have an event
END_OF_STREAM_WAIT = 1.0  # a socket can be used again only if its response was read to the end


@dataclass(slots=True)
class _Place:
    """How far an event stream got, and when to pick it up again."""

    event_id: str = ""
    pause: float = RESUME_AFTER


@dataclass(slots=True)
class _Awaited:
    request: JSONRPCRequest
    exchange: Exchange | None
    answered: asyncio.Future[None]


class StreamableLink(http.HttpLink):
    has_headers = True
    _session = ""

    async def open(self) -> None:
        """Nothing to do: each message is a request of its own."""

    async def send(self, item: SessionMessage, /) -> None:
        message = item.message
        headers = POSTING | self._headers()
        if isinstance(item.metadata, ClientMessageMetadata):
            headers |= item.metadata.headers or {}
        if isinstance(message, JSONRPCRequest):
            if not self.alive:
                raise LinkFailure(self.farewell, stale=True)
            awaited = _Awaited(message, CURRENT.get(), self._loop.create_future())
            await self._carry(self._ask(awaited, to_bytes(message), headers), awaited.answered)
        elif self.version in MODERN_PROTOCOL_VERSIONS or not self.alive:
            return  # from 2026 on, closing a request's stream is what cancels it
        elif self._is_awaited(message):
            await self._tell(to_bytes(message), headers)
        else:
            await self._send_aside(message, lambda: self._tell(to_bytes(message), headers))

    async def settle(self, version: str, *, expect_questions: bool) -> None:
        await super().settle(version, expect_questions=expect_questions)
        if version not in MODERN_PROTOCOL_VERSIONS:
            listening = asyncio.Event()
            self._spawn(self._listen(listening.set))
            if expect_questions:  # some servers ask on that stream, and drop what nobody hears
                with suppress(TimeoutError):
                    await asyncio.wait_for(listening.wait(), LISTEN_WAIT)

    def _headers(self, place: _Place | None = None) -> dict[str, str]:
        headers = {SESSION: self._session, MCP_PROTOCOL_VERSION_HEADER: self.version}
        if place:
            headers |= {"accept": http.EVENT_STREAM, "last-event-id": place.event_id}
        return {name: value for name, value in headers.items() if value}

    async def _tell(self, body: bytes, headers: dict[str, str]) -> None:
        async with self._request("POST", self._url, headers, body) as response:
            if http.media_type(response) != http.EVENT_STREAM:
                await http.read_body(response)

    async def _ask(self, awaited: _Awaited, body: bytes, headers: dict[str, str]) -> None:
        place = _Place()
        try:
            async with self._request(
                "POST", self._url, headers, body, awaited.exchange
            ) as response:
                if not http.succeeded(response):
                    self._turn_down(awaited, response, await http.read_body(response))
                    return
                if awaited.request.method == "initialize":
                    self._session = response.headers.get(SESSION, "")
                await self._read(response, place, awaited)
        except LinkFailure as failure:
            if not (place.event_id and failure.retryable):
                raise
        await self._resume(place, awaited)

    async def _read(self, response: ClientResponse, place: _Place, awaited: _Awaited) -> None:
        if http.media_type(response) == http.EVENT_STREAM:
            await self._follow(response, place, awaited)
            return
        for message in to_messages(await http.read_body(response)):
            self._take(message, awaited)
        if not awaited.answered.done():
            raise http.not_mcp(response)

    async def _resume(self, place: _Place, awaited: _Awaited) -> None:
        """A server may close the stream and keep the answer for us. Nothing is sent again."""
        failures = 0
        while not awaited.answered.done():
            modern = self.version in MODERN_PROTOCOL_VERSIONS
            if modern or not place.event_id or failures == RESUME_FAILURES:
                raise LinkFailure("closed the stream without answering.")
            await asyncio.sleep(place.pause)
            try:
                async with self._request("GET", self._url, self._headers(place)) as response:
                    if not http.succeeded(response):
                        raise http.refusal(response, b"")
                    await self._read(response, place, awaited)
                failures = 0
            except Exception:  # even a refused sign-in: the request itself has left
                failures += 1

    async def _follow(
        self, response: ClientResponse, place: _Place, awaited: _Awaited | None
    ) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as patience:
                async for event in http.events(response):
                    if event.kind == b"endpoint":  # an old server that took the POST for its GET
                        raise LinkFailure("speaks HTTP+SSE.", status=200, retryable=False)
                    place.event_id = event.id or place.event_id
                    if event.retry is not None:
                        place.pause = min(event.retry, LONGEST_PAUSE * 1000) / 1000
                    for message in http.messages_in(event):
                        self._take(message, awaited)
                    if awaited and awaited.answered.done() and patience.when() is None:
                        patience.reschedule(self._loop.time() + END_OF_STREAM_WAIT)

    def _take(self, message: JSONRPCMessage, awaited: _Awaited | None) -> None:
        if awaited and isinstance(message, JSONRPCResponse | JSONRPCError):
            # An error may lack the id. An answer with another's id is not passed off as ours.
            if message.id is None:
                message.id = awaited.request.id
            if str(message.id) == str(awaited.request.id) and not awaited.answered.done():
                self._deliver(message)
                awaited.answered.set_result(None)
        else:
            self._deliver(message, awaited.exchange if awaited else None)

    def _turn_down(self, awaited: _Awaited, response: ClientResponse, body: bytes) -> None:
        """Raises, unless the body is the server's own error for this very request."""
        status = response.status
        # The protocol says 404 for a forgotten session. Many servers say 400, and why.
        lost = bool(self._session) and (
            status == 404 or (status == 400 and b"session" in body.lower())
        )
        errors = [message for message in to_messages(body) if isinstance(message, JSONRPCError)]
        if errors and not lost and status not in (401, 403, 429):
            anonymous_but_final = errors[0].id is None and status == 400
            if errors[0].id == awaited.request.id or anonymous_but_final:
                self._take(errors[0], awaited)
                return
        raise http.refusal(response, body, stale=lost or (status == 404 and not self._session))

    async def _listen(self, on_open: Callable[[], None]) -> None:
        """Hold the stream on which a server before 2026 speaks unasked."""
        place = _Place()
        short_lives = 0
        while True:
            began = self._loop.time()
            with suppress(LinkFailure, ServerUnavailable):
                async with self._request("GET", self._url, self._headers(place)) as response:
                    on_open()
                    if http.succeeded(response) and http.media_type(response) == http.EVENT_STREAM:
                        await self._follow(response, place, None)
                    elif response.status < 500 and response.status not in (409, 429):
                        return
            if self._loop.time() - began > HEALTHY_LIFE:
                short_lives = 0
            await asyncio.sleep(min(max(place.pause, 0.1) * 2**short_lives, LONGEST_PAUSE))
            short_lives = min(short_lives + 1, 10)

    async def _part(self) -> None:
        if self._session:
            async with self._request("DELETE", self._url, self._headers()):
                pass
