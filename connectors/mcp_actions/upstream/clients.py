"""The HTTP clients of one connection: one for each request under way."""

import asyncio
import contextvars
import logging
import time
from collections import deque
from functools import partial
from http.cookiejar import CookieJar

import httpx2

from mcp_actions.credentials.masking import mask
from mcp_actions.registry.server import Server

CONNECT_WAIT = 10.0
# A request that crosses the server's closing of an idle socket has an unknown outcome. Common
# servers wait 2 s or more, so we stop using the socket first.
KEEP_ALIVE = 1.5


class Clients:
    """A shared client looks at all its sockets twice for each request, so a crowd slows it down.

    These hold a socket each, and share their headers, sign-in, certificates and cookies.
    """

    def __init__(self, filled: Server, auth: httpx2.Auth | None) -> None:
        """Blocks while it loads certificates."""
        logging.getLogger("httpx2").addFilter(_mask_record)  # it logs each URL, with any key in it
        headers = [(name.encode(), text.strip().encode()) for name, text in filled.headers.items()]
        self._new = partial(
            httpx2.AsyncClient,
            auth=auth,
            headers=headers,
            cookies=CookieJar(),
            verify=httpx2.create_ssl_context(),
            timeout=httpx2.Timeout(None, connect=CONNECT_WAIT),
            limits=httpx2.Limits(keepalive_expiry=KEEP_ALIVE),
        )
        self._idle = deque([(time.monotonic(), self._new())])
        self._tidying: asyncio.Task[None] | None = None

    def borrow(self) -> httpx2.AsyncClient:
        return self._idle.pop()[1] if self._idle else self._new()

    def give_back(self, client: httpx2.AsyncClient) -> None:
        self._idle.append((time.monotonic(), client))
        if self._tidying is None or self._tidying.done():
            # In an empty context, or it would keep this caller's flow run alive.
            self._tidying = asyncio.create_task(self._tidy(), context=contextvars.Context())

    async def close(self) -> None:
        """For when all have been given back."""
        if self._tidying:
            self._tidying.cancel()
        await self._close_idle(since=time.monotonic())

    async def _tidy(self) -> None:
        while self._idle:
            await asyncio.sleep(KEEP_ALIVE)
            await self._close_idle(since=time.monotonic() - KEEP_ALIVE)

    async def _close_idle(self, *, since: float) -> None:
        while self._idle and self._idle[0][0] <= since:
            await self._idle.popleft()[1].aclose()


def _mask_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = mask(record.getMessage()), None
    return True
