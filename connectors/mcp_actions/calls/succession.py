"""Keeping an attempt's writes from going out beside those of its retry.

A thread or a submitted task can outlive the attempt that started it.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from mcp_actions.calls.journal import BESIDE, Attempt
from mcp_actions.errors import Blocked

OUTLIVED = (
    "Nothing was sent: this thread or task was started by an attempt that has failed, and its "
    "retry makes the same writes. Start threads anew on each attempt, or use a ThreadPoolExecutor."
)
_MOST_RETRIED = 10_000  # runs that are remembered


class Succession:
    """For one process, and used on its connection loop only."""

    def __init__(self) -> None:
        self._latest: dict[str, int] = {}
        self._sending: dict[int, tuple[Attempt, set[asyncio.Future[None]]]] = {}

    async def take_over(self, attempt: Attempt) -> None:
        """Stop the writes of earlier attempts, and wait for those that have left."""
        for id, count in attempt.tries.items():
            if count > self._latest.get(id, 1) and not id.startswith(BESIDE):
                self._latest[id] = count
        while len(self._latest) > _MOST_RETRIED:
            del self._latest[next(iter(self._latest))]
        groups = self._sending.values()
        if earlier := [end for other, ends in groups if self._is_over(other) for end in ends]:
            await asyncio.wait(earlier)

    @contextmanager
    def sending(self, attempt: Attempt) -> Iterator[None]:
        if self._is_over(attempt):
            raise Blocked(OUTLIVED)
        _, ends = self._sending.setdefault(id(attempt), (attempt, set()))
        ends.add(end := asyncio.get_running_loop().create_future())
        try:
            yield
        finally:
            end.set_result(None)
            ends.remove(end)
            if not ends:
                del self._sending[id(attempt)]

    def _is_over(self, attempt: Attempt) -> bool:
        return any(count < self._latest.get(id, 1) for id, count in attempt.tries.items())
