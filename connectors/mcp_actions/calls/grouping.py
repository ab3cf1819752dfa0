"""Blocking work for many concurrent callers, done in groups off the loop."""

import asyncio
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Generic, TypeVar

In = TypeVar("In")
Out = TypeVar("Out")

LARGEST_GROUP = 500


class Grouped(Generic[In, Out]):
    """What arrives while one group is being worked on forms the next.

    So a lone write pays for one commit, and a batch for one per group.
    """

    def __init__(self, work: Callable[[list[In]], Sequence[Out]]) -> None:
        self._work = work
        self._waiting: list[tuple[In, asyncio.Future[Out]]] = []
        self._worker: asyncio.Task[None] | None = None

    def submit(self, item: In) -> asyncio.Future[Out]:
        """The work is done even if the future is cancelled."""
        outcome: asyncio.Future[Out] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, outcome))
        if self._worker is None or self._worker.done():
            # The group is no one caller's, so it takes no caller's context.
            self._worker = asyncio.create_task(self._drain(), context=Context())
        return outcome

    async def _drain(self) -> None:
        while group := self._waiting[:LARGEST_GROUP]:
            del self._waiting[:LARGEST_GROUP]
            try:
                values = await asyncio.to_thread(self._work, [item for item, _ in group])
            except Exception as error:
                for _, outcome in group:
                    if not outcome.done():
                        outcome.set_exception(error)
            else:
                for (_, outcome), value in zip(group, values, strict=True):
                    if not outcome.done():
                        outcome.set_result(value)
