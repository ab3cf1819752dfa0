"""The HTTP clients of one connection: one for each request under way."""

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
MOST_IDLE = 64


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

    def borrow(self) -> httpx2.AsyncClient:
        return self._idle.pop()[1] if self._idle else self._new()

    async def give_back(self, client: httpx2.AsyncClient) -> None:
        idle, now = self._idle, time.monotonic()
        idle.append((now, client))
        while idle and (len(idle) > MOST_IDLE or now - idle[0][0] > KEEP_ALIVE):
            await idle.popleft()[1].aclose()

    async def close(self) -> None:
        """For when all have been given back."""
        while self._idle:
            await self._idle.pop()[1].aclose()


def _mask_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = mask(record.getMessage()), None
    return True
