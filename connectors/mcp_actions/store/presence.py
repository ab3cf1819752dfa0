"""Tells a process that has died from one that is only slow, or stopped.

The sign of life is a lock that ends with its process: on a file beside SQLite, or in PostgreSQL
on a connection of its own. No clock is involved.
"""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import select

from mcp_actions.errors import StoreUnavailable
from mcp_actions.store.database import Store
from mcp_actions.store.engines import is_locked, lock

COMEBACK = 5.0  # seconds for a living process to take its lock again after PostgreSQL dropped it
_CHECK_EVERY = 0.25


class Presence:
    """A `name` is random, and is shown to others only once it is held."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._missed_since: dict[str, float] = {}

    def hold(self, name: str) -> AbstractContextManager[None]:
        file = self._store.sqlite_file
        return _on_file(file, name) if file else _in_postgres(self._store, name)

    def has_left(self, name: str) -> bool:
        """Ask repeatedly: with PostgreSQL, the first yes comes `COMEBACK` after the first look."""
        if file := self._store.sqlite_file:
            with suppress(Timeout), _on_file(file, name):
                return True
            return False
        with self._store.read() as connection:
            if is_locked(connection, name):
                self._missed_since.pop(name, None)
                return False
        now = time.monotonic()
        return now - self._missed_since.setdefault(name, now) >= COMEBACK


@contextmanager
def _on_file(database: Path, name: str) -> Iterator[None]:
    file = database.with_name(f".{database.name}.{name}.lock")
    with FileLock(file, timeout=0):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release
                file.unlink()


@contextmanager
def _in_postgres(store: Store, name: str) -> Iterator[None]:
    arrived: Future[None] = Future()
    leaving = threading.Event()

    def stay() -> None:
        while not leaving.is_set():
            try:
                with store.apart() as connection:
                    lock(connection, name)
                    if not arrived.done():
                        arrived.set_result(None)
                    while not leaving.wait(_CHECK_EVERY):
                        connection.execute(select(1))
            except StoreUnavailable as error:
                if not arrived.done():
                    arrived.set_exception(error)
                leaving.wait(_CHECK_EVERY)

    # In a thread, because a database that is away must not keep the holder from its work.
    threading.Thread(target=stay, name="presence", daemon=True).start()
    try:
        arrived.result()
        yield
    finally:
        leaving.set()
