"""Stored secrets, and the record of their uses."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Row,
    Table,
    Text,
    delete,
    select,
    update,
)

from mcp_actions.store.schema import Sealed, Serial, Words, insert, metadata

_KEEP_USES = 90 * 86_400

secrets = Table(
    "secrets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("sealed", Sealed, nullable=False),
    Column("projects", JSON, nullable=False, default=[]),
    Column("personas", JSON, nullable=False, default=[]),
    Column("pasted", Boolean, nullable=False),
    Column("updated_at", Double, nullable=False),
)

uses = Table(
    "secret_uses",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("name", Text, nullable=False),
    Column("time", Double, nullable=False, index=True),
    Column("server", Words),
    Column("caller", Words, nullable=False),
    Column("project", Words),
    Column("persona", Words),
    Column("flow_run", Words),
    Index("ix_secret_uses_name", "name", "time"),
)


def find(connection: Connection, name: str) -> Row[Any] | None:
    return connection.execute(select(secrets).where(secrets.c.name == name)).first()


def with_last_use(connection: Connection, name: str | None = None) -> Sequence[Row[Any]]:
    last = select(uses.c.time).where(uses.c.name == secrets.c.name).order_by(uses.c.time.desc())
    query = select(secrets, last.limit(1).scalar_subquery().label("last_used"))
    query = query.where(secrets.c.name == name) if name else query.order_by(secrets.c.name)
    return connection.execute(query).all()


def save(connection: Connection, name: str, **changes: Any) -> None:
    """Columns left out of `changes` keep their values."""
    changes["updated_at"] = time.time()
    statement = insert(connection, secrets).values(name=name, **changes)
    connection.execute(statement.on_conflict_do_update(index_elements=["name"], set_=changes))


def change(connection: Connection, name: str, **changes: Any) -> bool:
    statement = update(secrets).where(secrets.c.name == name).values(changes)
    return connection.execute(statement).rowcount == 1


def remove(connection: Connection, name: str) -> bool:
    return connection.execute(delete(secrets).where(secrets.c.name == name)).rowcount == 1


def record_uses(connection: Connection, names: Iterable[str], **use: str | None) -> None:
    now = time.time()
    connection.execute(uses.insert(), [{"name": name, "time": now, **use} for name in names])
    old = select(uses.c.id).where(uses.c.time < now - _KEEP_USES).with_for_update(skip_locked=True)
    connection.execute(delete(uses).where(uses.c.id.in_(old)))


def latest_uses(connection: Connection, name: str | None, limit: int) -> Sequence[Row[Any]]:
    columns = (column for column in uses.columns if column.name != "id")
    query = select(*columns).order_by(uses.c.time.desc()).limit(limit)
    return connection.execute(query.where(uses.c.name == name) if name else query).all()
