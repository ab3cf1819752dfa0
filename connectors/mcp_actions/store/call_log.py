"""The call log as the call path sees it: an append to a queue."""

import math
from collections.abc import Callable
from typing import NamedTuple

from mcp_actions.errors import SetupError
from mcp_actions.store.backlog import Backlog
from mcp_actions.store.database import Store

SUCCESSES = frozenset({"ok", "replayed", "dry_run"})
"""Every other outcome counts as an error."""

_GATHER = 0.5  # seconds between writes, and so the most that `kill -9` loses
_CAPACITY = 100_000  # about 25 MB, reached only while the database is away


class Entry(NamedTuple):
    time: float
    caller: str
    flow_run: str | None
    server: str
    tool: str
    decision: str
    duration: float
    """Seconds."""
    outcome: str
    """One of `SUCCESSES`, or an error's code."""


class CallLog:
    def __init__(self, store: Store, keep_days: Callable[[], float]) -> None:
        self._store = store
        self._keep_days = keep_days
        self._backlog = Backlog("call log", self.write, delay=_GATHER, capacity=_CAPACITY)

    def record(self, entry: Entry) -> None:
        """Never blocks or raises."""
        self._backlog.add(entry)

    def flush(self) -> None:
        """Wait, for a bounded time, until what was recorded is in the database."""
        self._backlog.flush()

    def write(self, entries: list[Entry]) -> None:
        """Store entries now, and remove some that are past their retention."""
        try:
            keep_seconds = self._keep_days() * 86_400
        except SetupError:  # a registry that is being edited must cost no entries
            keep_seconds = math.inf
        with self._store.transaction() as connection:
            # Imported in here, where no fork can catch this thread holding an import lock.
            from mcp_actions.store import call_history

            call_history.append(connection, entries, keep_seconds)
