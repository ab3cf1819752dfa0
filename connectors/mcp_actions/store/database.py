"""The handle on the database. It opens, and loads SQLAlchemy, on first use."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from mcp_actions.store.engines import Database

URL_VARIABLE = "MCP_ACTIONS_DATABASE_URL"
LATEST = "0001"  # revisions are numbered, so that a release recognises a later one's
VERSION_TABLE = "mcp_actions_version"  # Alembic's default name may be Prefect's, in one database
_FORK_WAIT = 10.0  # seconds; only a fork made inside a transaction waits this long


class Store:
    """SQLite in the home folder, or the database at `url`.

    Safe to share between threads and to carry across a fork. Every failure of the database
    is raised as `StoreUnavailable`.
    """

    def __init__(self, home: Path, url: str | None = None) -> None:
        self.home = home
        self._url = url or None
        self._database: Database | None = None
        self._opening = threading.Lock()
        _forks.stores.add(self)

    @property
    def file(self) -> Path:
        """Where SQLite keeps the database when no other is named."""
        return self.home / "store.sqlite3"

    @property
    def location(self) -> str:
        """The file or address, without credentials. Connects to nothing."""
        from mcp_actions.store.engines import describe, locate

        return describe(locate(self._url, self.file))

    @property
    def sqlite_file(self) -> Path | None:
        """The file in use, or None with PostgreSQL. Opens the database."""
        with _forks.held_off():
            database = self._open()
        return Path(database.location).resolve() if database.is_sqlite else None

    def exists(self) -> bool:
        """False if nothing can have been stored yet. Loads and creates nothing."""
        return self._url is not None or self.file.exists()

    def identity(self) -> str:
        """A random id that tells this database from any other, under whatever address."""
        from mcp_actions.store.identity import identity

        return identity(self)

    def transaction(self, *, synced: bool = True) -> AbstractContextManager[Connection]:
        """Changes that are on disk when the block ends, or not made at all. Do not nest it.

        Unless `synced`, SQLite does not wait for the disk, and a power cut may undo them whole.
        """
        return self._connect(writing=True, synced=synced)

    def read(self) -> AbstractContextManager[Connection]:
        """A connection for queries. It never waits for a writer."""
        return self._connect(writing=False)

    @contextmanager
    def apart(self) -> Iterator[Connection]:
        """A PostgreSQL connection to keep for long: it holds up neither the pool nor a fork."""
        with ExitStack() as stack:
            with _forks.held_off():
                connection = stack.enter_context(self._open().connect(writing=False))
                connection.detach()
            yield connection

    def rows(self, table: str, **equal: str) -> list[dict[str, Any]]:
        """Rows of text and numbers, for a command that must start quickly.

        An up-to-date SQLite file is read without SQLAlchemy, whose import would double the time
        of `list`. The names of the table and its columns go into the query as they are.
        """
        if not self.exists():
            return []
        query = " AND ".join([f"SELECT * FROM {table} WHERE true", *(f"{c} = :{c}" for c in equal)])
        if self._url is None and self._database is None:
            # Whatever is wrong, the ordinary way below mends or reports it.
            with _forks.held_off(), suppress(sqlite3.Error):
                address = f"{self.file.as_uri()}?mode=rw"
                with closing(sqlite3.connect(address, uri=True)) as file:
                    if file.execute(f"SELECT * FROM {VERSION_TABLE}").fetchone() == (LATEST,):
                        file.row_factory = sqlite3.Row
                        return [dict(row) for row in file.execute(query, equal)]
        with self.read() as connection:
            from sqlalchemy import text

            return [dict(row) for row in connection.execute(text(query), equal).mappings()]

    def close(self) -> None:
        """Close idle connections. The store opens new ones if it is used again."""
        if self._database is not None:
            self._database.engine.dispose()

    @contextmanager
    def _connect(self, *, writing: bool, synced: bool = True) -> Iterator[Connection]:
        with _forks.held_off(), self._open().connect(writing=writing, synced=synced) as connection:
            yield connection

    def _open(self) -> Database:
        with self._opening:
            if self._database is None:
                from mcp_actions.store.engines import Database, locate
                from mcp_actions.store.versions import bring_up_to_date

                database = Database(locate(self._url, self.file))
                bring_up_to_date(database)
                self._database = database
            return self._database


class _Forks:
    """Lets a process fork only while it has no connection open.

    A child would share PostgreSQL's sockets with its parent, and believe that it holds the
    parent's SQLite locks.
    """

    def __init__(self) -> None:
        self.stores: WeakSet[Store] = WeakSet()
        self._idle = threading.Condition()
        self._users: list[int] = []
        self._forking = 0

    @contextmanager
    def held_off(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self._idle:
            self._idle.wait_for(lambda: not self._forking or thread in self._users)
            self._users.append(thread)
        try:
            yield
        finally:
            with self._idle:
                self._users.remove(thread)
                self._idle.notify_all()

    def before(self) -> None:
        self._idle.acquire()
        self._forking += 1
        self._idle.wait_for(lambda: not self._users, _FORK_WAIT)
        for store in self.stores:
            store.close()

    def in_parent(self) -> None:
        self._forking -= 1
        self._idle.notify_all()
        self._idle.release()

    def in_child(self) -> None:
        self._idle = threading.Condition()
        self._users = [thread for thread in self._users if thread == threading.get_ident()]
        self._forking = 0
        for store in self.stores:
            store._opening = threading.Lock()


_forks = _Forks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_forks.before, after_in_parent=_forks.in_parent, after_in_child=_forks.in_child
    )
