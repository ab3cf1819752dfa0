"""When a request may leave: a server's limits within this process, and waits between tries."""

import asyncio
import random
import time

from mcp_actions.errors import ServerUnavailable
from mcp_actions.registry.server import Server

FIRST_PAUSE = 0.25
CONNECTION_RETRIES = 3  # about two seconds in all: enough for a server to restart
THROTTLED_RETRIES = 8
LONGEST_RETRY_AFTER = 300.0  # beyond this, failing with the reason beats waiting in silence


class Pace:
    """Holds one server's `concurrency` and `rate`, and any `Retry-After` it has asked for."""

    def __init__(self, server: Server) -> None:
        self.settings = (server.concurrency, server.rate)
        self._slots = asyncio.Semaphore(server.concurrency) if server.concurrency else None
        self._gap = 1 / server.calls_per_second if server.calls_per_second else 0.0
        self._queue = asyncio.Lock()
        self._not_before = 0.0

    def hold(self, seconds: float) -> None:
        self._not_before = max(self._not_before, time.monotonic() + seconds)

    async def __aenter__(self) -> None:
        if self._slots:
            await self._slots.acquire()
        try:
            if self._gap or self._not_before > time.monotonic():
                await self._take_turn()
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        if self._slots:
            self._slots.release()

    async def _take_turn(self) -> None:
        async with self._queue:
            while (wait := self._not_before - time.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(wait)
            self.hold(self._gap)


class Patience:
    """How often one call is tried again, and after how long."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._failures = 0
        self._throttles = 0

    async def wait_out(self, error: ServerUnavailable) -> bool:
        """Wait until the next try, or answer False at once if there is to be none."""
        if not error.retryable:
            return False
        if error.retry_after is not None:
            self._throttles += 1
            if self._throttles > THROTTLED_RETRIES or error.retry_after > LONGEST_RETRY_AFTER:
                return False
            self._pace.hold(max(error.retry_after, FIRST_PAUSE))  # for its other calls too
            return True
        self._failures += 1
        if self._failures > CONNECTION_RETRIES:
            return False
        await asyncio.sleep(FIRST_PAUSE * 2 ** (self._failures - 1) * random.uniform(1, 1.25))
        return True
