"""The one event loop of this process, which owns every connection.

It starts on first use in a daemon thread, starts afresh after a fork, and stops at exit.
"""

import asyncio
import atexit
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent import futures
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")

WAIT_SLICE = 0.1  # Prefect's time-outs and cancellation reach a thread only between waits
CANCEL_GRACE = 3.0  # for a cancelled call to tell the server and the journal
SHUTDOWN_GRACE = 10.0

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_closers: list[Callable[[], Awaitable[object]]] = []
_tasks: set[asyncio.Task[Any]] = set()  # asyncio itself holds tasks only weakly


def get() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            _loop = _new_loop()
            threading.Thread(target=_loop.run_forever, name="mcp-actions", daemon=True).start()
        return _loop


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":  # untested
        return asyncio.new_event_loop()
    import uvloop

    events = uvloop.new_event_loop()
    events.set_exception_handler(_report)
    return events


def _report(events: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # uvloop prints a traceback when we close a socket just as its TLS handshake ends.
    closed = str(context.get("exception")).endswith("the handler is closed")
    if not (closed and context["message"] == "Fatal error on SSL protocol"):
        events.default_exception_handler(context)


class Job(Generic[T]):
    """A coroutine on the loop, in the context of the thread that starts it.

    `future` ends only when the coroutine has, also after `cancel`.
    """

    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self.future: futures.Future[T] = futures.Future()
        self._loop = get()
        self._loop.call_soon_threadsafe(self._start, coroutine)

    def cancel(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self._task.cancel())

    def _start(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._task = self._loop.create_task(coroutine)
        _tasks.add(self._task)
        self._task.add_done_callback(self._finish)

    def _finish(self, task: asyncio.Task[T]) -> None:
        _tasks.discard(task)
        if task.cancelled():
            self.future.set_exception(futures.CancelledError())
        elif error := task.exception():
            self.future.set_exception(error)
        else:
            self.future.set_result(task.result())


def run(coroutine: Coroutine[Any, Any, T], *, check: Callable[[], None] | None = None) -> T:
    """Run a coroutine on the loop and wait for it, from any other thread.

    Whatever interrupts the wait, an error from `check` included, cancels the coroutine.
    """
    job = Job(coroutine)
    done = threading.Lock()  # the cheapest way to wake a thread
    done.acquire()
    job.future.add_done_callback(lambda _: done.release())
    try:
        while not done.acquire(timeout=WAIT_SLICE):
            if check:
                check()
    except BaseException:
        job.cancel()
        futures.wait([job.future], CANCEL_GRACE)
        raise
    return job.future.result()


async def wait(coroutine: Coroutine[Any, Any, T]) -> T:
    """Like `run`, from another event loop."""
    job = Job(coroutine)
    outcome = asyncio.wrap_future(job.future)
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        job.cancel()
        # Nobody else will look at its error, and asyncio would log that.
        outcome.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([outcome], timeout=CANCEL_GRACE)
        raise


def at_shutdown(closer: Callable[[], Awaitable[object]]) -> None:
    """Await `closer()` on the loop when the process exits. It cannot use a thread pool by then."""
    _closers.append(closer)


@atexit.register
def shutdown() -> None:
    """Run the closers side by side, for a bounded time."""
    if _loop is None or not _closers:
        return
    closers, _closers[:] = _closers[:], []

    async def close_all() -> None:
        await asyncio.gather(*(close() for close in closers), return_exceptions=True)

    with suppress(KeyboardInterrupt):
        futures.wait([Job(close_all()).future], SHUTDOWN_GRACE)


def _forget() -> None:
    global _lock, _loop
    _lock, _loop = threading.Lock(), None
    _closers.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget)
