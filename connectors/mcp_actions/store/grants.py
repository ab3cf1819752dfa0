"""OAuth grants, sealed, and beside them what may be shown of each sign-in without the key."""

import secrets
import time
from dataclasses import dataclass

from sqlalchemy import Column, ColumnElement, Double, Table, Text, delete, or_, select, update

from mcp_actions.store.database import Store
from mcp_actions.store.schema import Sealed, Words, insert, metadata
from mcp_actions.store.sign_in_record import SignIn

grants = Table(
    "grants",
    metadata,
    Column("key", Text, primary_key=True),
    Column("entry", Text, nullable=False, index=True),
    Column("server", Text, nullable=False),
    Column("value", Sealed, nullable=False),
    Column("version", Text, nullable=False),  # key rotation changes the value, and not this
    Column("expires_at", Double),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("id", Text, primary_key=True),
    Column("entry", Text, nullable=False, index=True),
    Column("status", Text, nullable=False),
    Column("login", Text, nullable=False),
    Column("account", Words),
    Column("issuer", Words),
    Column("reason", Words),
    Column("challenge", Words),
    Column("changed_at", Double, nullable=False),
)


@dataclass(frozen=True, slots=True)
class Value:
    key: str
    entry: str
    server: str
    value: bytes
    version: str
    expires_at: float | None


def get(store: Store, key: str) -> Value | None:
    return next(iter(_values(store, grants.c.key == key)), None)


def values_of(store: Store, entry: str) -> list[Value]:
    return _values(store, grants.c.entry == entry)


def add(store: Store, key: str, entry: str, server: str, value: bytes, ttl: float | None) -> bool:
    """Store a value unless `key` has one."""
    row = {"key": key, "entry": entry, "server": server, **_contents(value, ttl)}
    with store.transaction() as connection:
        lapsed = select(grants.c.key).where(grants.c.expires_at <= time.time())
        connection.execute(
            delete(grants).where(grants.c.key.in_(lapsed.with_for_update(skip_locked=True)))
        )
        statement = insert(connection, grants).values(row).on_conflict_do_nothing()
        return connection.scalar(statement.returning(grants.c.key)) is not None


def swap(store: Store, old: Value, value: bytes | None, ttl: float | None) -> bool:
    """Replace `old`, or with `None` delete it, unless it has changed since it was read."""
    statement = delete(grants) if value is None else update(grants).values(_contents(value, ttl))
    unchanged = statement.where(grants.c.key == old.key, grants.c.version == old.version)
    with store.transaction() as connection:
        return connection.execute(unchanged).rowcount == 1


def forget(store: Store, entry: str) -> None:
    with store.transaction() as connection:
        connection.execute(delete(grants).where(grants.c.entry == entry))


def note(store: Store, seen: SignIn, *, overrule: bool = False, **changes: str | None) -> bool:
    """Change a sign-in. Only with `overrule` if a login or logout came after `seen` was read."""
    changed = {**changes, "changed_at": time.time()}
    first = {"id": seen.id, "entry": seen.entry, "status": seen.status, "login": seen.login}
    with store.transaction() as connection:
        statement = insert(connection, sign_ins).values(first | changed)
        upsert = statement.on_conflict_do_update(
            index_elements=["id"],
            set_=changed,
            where=None if overrule else sign_ins.c.login == seen.login,
        )
        return connection.scalar(upsert.returning(sign_ins.c.id)) is not None


def _values(store: Store, which: ColumnElement[bool]) -> list[Value]:
    current = or_(grants.c.expires_at.is_(None), grants.c.expires_at > time.time())
    with store.read() as connection:
        rows = connection.execute(select(grants).where(which, current)).mappings()
        return [Value(**row) for row in rows]


def _contents(value: bytes, ttl: float | None) -> dict[str, object]:
    expires_at = None if ttl is None else time.time() + ttl
    return {"value": value, "version": secrets.token_hex(8), "expires_at": expires_at}
