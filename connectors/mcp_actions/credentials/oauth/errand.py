"""Runs OAuth work in a thread and event loop of its own.

A refresh token may work only once, so a refresh that has begun must reach the database. Done on
the shared loop, that would make a cancelled call wait, and an exit would cut it off. Here the
caller leaves at once, the SDK finishes the exchange, and the process ends only after this thread.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


def run(work: Callable[[], Awaitable[T]]) -> T:
    outcome = _start(work)
    try:
        return outcome.result()
    finally:
        outcome.cancel()


async def wait(work: Callable[[], Awaitable[T]]) -> T:
    return await asyncio.wrap_future(_start(work))


def _start(work: Callable[[], Awaitable[T]]) -> Future[T]:
    outcome: Future[T] = Future()  # never marked as running, so that it can be cancelled

    async def perform() -> None:
        with suppress(InvalidStateError):
            try:
                result = await work()
            except Exception as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(result)

    async def attend() -> None:
        task = asyncio.create_task(perform())
        settled = asyncio.wrap_future(outcome)
        await asyncio.gather(settled, return_exceptions=True)
        task.cancel()
        await asyncio.wait([task])

    threading.Thread(target=lambda: asyncio.run(attend()), name="sign-in", daemon=False).start()
    return outcome
