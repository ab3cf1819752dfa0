"""How SQLite and PostgreSQL are each opened, and how their failures are reported."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, func, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from mcp_actions.errors import SetupError, StoreUnavailable
from mcp_actions.files import locked, write_atomically
from mcp_actions.home import ensure_home
from mcp_actions.store.database import URL_VARIABLE

_WRITER_WAIT = 60  # seconds in line behind other writers; a key rotation is the longest
_POSTGRES_DEFAULTS = {
    "application_name": "mcp-actions",
    "connect_timeout": "10",
    # Without these, a host that vanished holds a caller for a quarter of an hour.
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "tcp_user_timeout": "60000",
}


def locate(address: str | None, default: Path) -> URL:
    """The URL to connect to. A bad address is never repeated: it may hold a password."""
    if address is None:
        return URL.create("sqlite", database=str(default))
    try:
        url = make_url(address.strip())
    except (ArgumentError, ValueError):
        url = URL.create("")
    backend = url.get_backend_name()
    # An unescaped "@" in a password would put the rest of it in the host name.
    if backend in ("postgresql", "postgres") and address.count("@") <= 1 + (
        "@" in (url.username or "")
    ):
        return url.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query})
    if backend == "sqlite" and Path(url.database or "").is_absolute():
        return URL.create("sqlite", database=url.database)
    raise StoreUnavailable(
        f"{URL_VARIABLE} is not a database address. Write it as "
        "postgresql://USER:PASSWORD@HOST:5432/DATABASE, with signs such as @ in the password "
        "percent-encoded, or unset it to use SQLite."
    )


def describe(url: URL) -> str:
    if url.drivername == "sqlite":
        return str(url.database)
    return str(URL.create("postgresql", host=url.host, port=url.port, database=url.database))


def lock(connection: Connection, name: str) -> None:
    """Keep other transactions that lock `name` waiting until this one ends."""
    if connection.dialect.name == "postgresql":  # SQLite has one writer at a time anyway
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(name, 0))))


def is_locked(connection: Connection, name: str) -> bool:
    """In PostgreSQL: whether another transaction has taken `lock` for this name."""
    shared = func.pg_try_advisory_xact_lock_shared(func.hashtextextended(name, 0))
    return not connection.scalar(select(shared))


class Database:
    def __init__(self, url: URL) -> None:
        self.location = describe(url)
        self.is_sqlite = url.drivername == "sqlite"
        try:
            with self._reporting():
                self.engine = _sqlite(Path(self.location)) if self.is_sqlite else _postgres(url)
        except SetupError as error:
            raise StoreUnavailable(str(error)) from None

    @contextmanager
    def connect(self, *, writing: bool, synced: bool = True) -> Iterator[Connection]:
        with self._reporting(), self.engine.connect() as connection:
            if writing and self.is_sqlite:
                connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
                # A transaction that starts as a reader fails, without waiting, when it writes.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            if writing:
                connection.commit()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            reason = str(cause).partition("\n")[0].rstrip(".")  # later lines quote rows
            advice = (
                "Check the file, its folder's permissions and the free disk space."
                if self.is_sqlite
                else f"Check that PostgreSQL is running and that {URL_VARIABLE} is right."
            )
            raise StoreUnavailable(
                f"The database at {self.location} cannot be used: {reason}. {advice}"
            ) from None


def _sqlite(file: Path) -> Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            file, timeout=_WRITER_WAIT, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        return connection

    ensure_home(file.parent)
    # SQLite does not wait for other processes when it changes its journal mode.
    with locked(file):
        if not file.exists():  # SQLite would make it readable by all
            write_atomically(file, b"", mode=0o600)
        with closing(connect()) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
    url = URL.create("sqlite", database=str(file))
    return create_engine(url, creator=connect, max_overflow=-1, hide_parameters=True)


def _postgres(url: URL) -> Engine:
    return create_engine(
        url,
        pool_size=2,  # every flow run is a process, and they share the server's 100 connections
        max_overflow=8,
        pool_timeout=_WRITER_WAIT,
        pool_pre_ping=True,  # so that a restart of the server goes unnoticed
        hide_parameters=True,
        connect_args={"prepare_threshold": None},  # for PgBouncer
    )
