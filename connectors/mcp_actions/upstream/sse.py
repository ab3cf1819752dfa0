"""The HTTP+SSE transport of 2024: messages go up as POSTs, and all come down one event stream."""

import asyncio

from aiohttp import ClientResponse
from mcp.shared.message import SessionMessage
from yarl import URL

from mcp_actions.upstream import http
from mcp_actions.upstream.addresses import named_by, origin
from mcp_actions.upstream.exchange import CURRENT, Exchange, LinkFailure
from mcp_actions.upstream.link import to_bytes


class SseLink(http.HttpLink):
    _endpoint: URL

    async def open(self) -> None:
        opened = self._loop.create_future()
        await self._carry(self._listen(opened), opened)

    async def send(self, item: SessionMessage, /) -> None:
        body = to_bytes(item.message)
        if not self._is_awaited(item.message):
            if self.alive:
                await self._send_aside(item.message, lambda: self._post(body, None))
        elif self.alive:
            await self._carry(self._post(body, CURRENT.get()), self._loop.create_future())
        else:
            raise LinkFailure(self.farewell, stale=True)

    async def _post(self, body: bytes, exchange: Exchange | None) -> None:
        async with self._request("POST", self._endpoint, {}, body, exchange) as response:
            said = await http.read_body(response)
            if not http.succeeded(response):
                lost = response.status == 404 or b"session" in said.lower()
                raise http.refusal(response, said, stale=lost)

    async def _listen(self, opened: asyncio.Future[None]) -> None:
        try:
            async with self._request("GET", self._url, {"accept": http.EVENT_STREAM}) as response:
                if not http.succeeded(response):
                    raise http.refusal(response, await http.read_body(response))
                if http.media_type(response) != http.EVENT_STREAM:
                    raise http.not_mcp(response)
                async for event in http.events(response):
                    if event.kind == b"endpoint" and not opened.done():
                        self._endpoint = _within_origin(response, event.data)
                        opened.set_result(None)
                    for message in http.messages_in(event):
                        self._deliver(message)
            raise LinkFailure("closed its event stream.")
        except LinkFailure as failure:
            self.farewell = str(failure)
            raise
        finally:
            self._end()


def _within_origin(stream: ClientResponse, named: bytearray) -> URL:
    url = named_by(stream, named.decode().strip())
    if origin(url) != origin(stream.url):
        raise LinkFailure(
            f"wants its messages sent to another origin, {url.origin()}. "
            "That was refused: if it is the server, use that origin in the `url`.",
            retryable=False,
        )
    return url
