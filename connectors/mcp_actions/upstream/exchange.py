"""One request on its way, and how it can fail."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass

from mcp_actions import limits
from mcp_actions.files import Json

OnProgress = Callable[[float, float | None, str | None], None]
OnQuestion = Callable[[str, Json], Awaitable[Json]]
OnNotification = Callable[[str, Json], None]

TOO_LARGE = f"sent a message over the limit of {limits.MESSAGE_BYTES // limits.MIB} MiB."


@dataclass(slots=True, eq=False)
class Exchange:
    """What a caller and the link that carries its request both need to know."""

    timeout: float
    on_question: OnQuestion | None = None
    may_have_run: bool = False
    """Set by the link before bytes leave, and cleared only on proof that they had no effect."""
    last_byte: int = 0
    """Where the request ends, on a link that is one stream of bytes."""
    ended: bool = False
    questions: int = 0
    _deadline: asyncio.Timeout | None = None

    def start_clock(self) -> asyncio.Timeout:
        self._deadline = asyncio.timeout(self.timeout)
        return self._deadline

    @property
    def timed_out(self) -> bool:
        return self._deadline is not None and self._deadline.expired()

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """The deadline measures the server, so it starts afresh after a person has answered."""
        self.questions += 1
        self._reschedule(None)
        try:
            yield
        finally:
            self.questions -= 1
            if not self.questions:
                self._reschedule(asyncio.get_running_loop().time() + self.timeout)

    def _reschedule(self, when: float | None) -> None:
        if self._deadline:
            with suppress(RuntimeError):  # the request may have ended meanwhile
                self._deadline.reschedule(when)


CURRENT: ContextVar[Exchange | None] = ContextVar("exchange", default=None)
"""Carries the exchange past the SDK's dispatcher, to the link."""


class LinkFailure(Exception):
    """A request got no answer. The message continues a sentence that starts with the server's name.

    `stale` means that this connection is of no more use, and that a new one may be.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        stale: bool = False,
        retryable: bool = True,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.stale = stale
        self.retryable = retryable
        self.retry_after = retry_after
