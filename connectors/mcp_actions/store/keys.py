"""The database's record of its key, and the walk over everything that the key protects."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

from sqlalchemy import (
    Column,
    Connection,
    Integer,
    LargeBinary,
    Table,
    Text,
    bindparam,
    select,
    tuple_,
    update,
)

from mcp_actions.store.schema import Sealed, insert, metadata, whole_schema

_PAGE = 200  # rows in memory at once; a journalled result can be megabytes

key_record = Table(
    "key_record",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),  # always 1
    Column("fingerprint", Text, nullable=False),
    Column("kept_in", Text, nullable=False),
    Column("data_keys", LargeBinary, nullable=False),
)


@dataclass(frozen=True, slots=True)
class KeyRecord:
    fingerprint: str
    kept_in: str
    """Where the machine that made the key put it, to say where to look."""
    data_keys: bytes
    """Encrypted with the key."""


def current(connection: Connection) -> KeyRecord | None:
    row = connection.execute(select(key_record)).first()
    return KeyRecord(row.fingerprint, row.kept_in, row.data_keys) if row else None


def create(connection: Connection, record: KeyRecord) -> bool:
    """False if another process was first."""
    statement = insert(connection, key_record).values(id=1, **asdict(record))
    return bool(connection.scalar(statement.on_conflict_do_nothing().returning(key_record.c.id)))


def replace(connection: Connection, old: KeyRecord, new: KeyRecord) -> bool:
    """False if `old` is no longer the record."""
    statement = update(key_record).where(key_record.c.fingerprint == old.fingerprint)
    return connection.execute(statement.values(asdict(new))).rowcount == 1


def rewrite_sealed(connection: Connection, rewrite: Callable[[bytes], bytes]) -> int:
    """Pass every value of every `Sealed` column through `rewrite`, and count them."""
    return sum(
        _rewrite_column(connection, table, column, rewrite)
        for table in whole_schema().sorted_tables
        for column in table.columns
        if isinstance(column.type, Sealed)
    )


def _rewrite_column(
    connection: Connection, table: Table, column: Column[bytes], rewrite: Callable[[bytes], bytes]
) -> int:
    key = list(table.primary_key)
    names = [f"row_{part.name}" for part in key]
    # Matching the old bytes leaves alone a value that a running process has just replaced.
    store = update(table).where(
        column == bindparam("old_bytes"),
        *(part == bindparam(name) for part, name in zip(key, names, strict=True)),
    )
    store = store.values({column: bindparam("new_bytes")})
    first_page = select(column, *key).where(column.is_not(None)).order_by(*key).limit(_PAGE)
    page, count = first_page, 0
    while rows := connection.execute(page).all():
        changes = [
            {"old_bytes": old, "new_bytes": rewrite(old), **dict(zip(names, row, strict=True))}
            for old, *row in rows
        ]
        connection.execute(store, changes)
        count += len(rows)
        page = first_page.where(tuple_(*key) > tuple(rows[-1][1:]))
    return count
