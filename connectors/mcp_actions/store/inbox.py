"""What needs a person."""

import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    Index,
    Table,
    Text,
    delete,
    func,
    or_,
    select,
    update,
)

from mcp_actions.store.database import Store
from mcp_actions.store.schema import Sealed, Words, groups, insert, metadata

Kind = Literal["approval", "sign_in", "unknown_outcome", "drift"]

CLEARED = "cleared"  # the answer of an item whose cause went away
_KEEP_SETTLED = 30 * 86_400

items = Table(
    "inbox",
    metadata,
    Column("id", Words, primary_key=True),  # random, so that a typing slip approves nothing
    Column("kind", Text, nullable=False),
    Column("key", Words, nullable=False),
    Column("title", Words, nullable=False),
    Column("detail", Words, nullable=False),
    Column("server", Words),
    Column("tool", Words),
    Column("sealed", Sealed),
    Column("listed", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
    Column("answer", Text),
    Column("answered_by", Words),
    Column("settled_at", Double),
    Column("spent_at", Double),
    Index("ix_inbox_key", "kind", "key"),
)
_unsettled = items.c.settled_at.is_(None)
_of_open: dict[str, Any] = {"sqlite_where": _unsettled, "postgresql_where": _unsettled}
Index("ix_inbox_open", items.c.kind, items.c.key, unique=True, **_of_open)
Index("ix_inbox_expiry", items.c.expires_at, **_of_open)
# Without the nulls, or SQLite would prefer it to the id for finding one open item among many.
Index(
    "ix_inbox_settled", items.c.settled_at, sqlite_where=~_unsettled, postgresql_where=~_unsettled
)


@dataclass(frozen=True, slots=True)
class Notice:
    """An item as it is posted."""

    kind: Kind
    key: str
    title: str
    detail: str = ""
    server: str | None = None
    tool: str | None = None
    sealed: bytes | None = None
    listed: bool = True
    expires_at: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Item(Notice):
    id: str
    created_at: float
    answer: str | None
    answered_by: str | None
    settled_at: float | None
    spent_at: float | None


class Inbox:
    def __init__(self, store: Store, on_new: Callable[[Item], None] | None = None) -> None:
        self._store = store
        self._on_new = on_new

    def post(
        self,
        kind: Kind,
        key: str,
        title: str,
        *,
        detail: str = "",
        server: str | None = None,
        tool: str | None = None,
        sealed: bytes | None = None,
        listed: bool = True,
        expires_at: float | None = None,
    ) -> Item:
        """Add an item, or bring the wording of the open one with this kind and key up to date.

        The title goes out in notifications, so it must hold no arguments or secrets.
        """
        notice = Notice(kind, key, title, detail, server, tool, sealed, listed, expires_at)
        with self._store.transaction() as connection:
            posted = add(connection, [notice])
        self.announce(posted)
        return posted[0].item

    def announce(self, posted: Sequence["Posted"]) -> None:
        """Notify of what `add` found new, once its transaction is committed."""
        for entry in posted:
            if self._on_new and entry.is_new and entry.item.listed:
                self._on_new(entry.item)

    def reveal(self, id: str) -> None:
        """List an open item that was posted unlisted, and notify of it."""
        hidden = update(items).where(items.c.id == id, _open(), ~items.c.listed)
        with self._store.transaction() as connection:
            rows = connection.execute(hidden.values(listed=True).returning(items)).mappings().all()
        self.announce([Posted(Item(**row), is_new=True) for row in rows])

    def clear(self, kind: Kind, key: str) -> None:
        """Close the open item with this kind and key, if there is one."""
        with self._store.transaction() as connection:
            _settle(connection, (items.c.kind == kind) & (items.c.key == key), CLEARED, None)

    def get(self, id: str) -> Item | None:
        return next(iter(self._find(items.c.id == id)), None)

    def open_items(self, limit: int | None = None) -> list[Item]:
        """Oldest first."""
        return self._find(_open() & items.c.listed, limit)

    def count_open(self) -> int:
        with self._store.read() as connection:
            return connection.scalar(select(func.count()).where(_open(), items.c.listed)) or 0

    def settle(self, id: str, answer: str, by: str, *, good_for: float | None = None) -> bool:
        """Answer an open item. Of several who try at once, one gets True.

        With `good_for`, the answer can be spent for that many seconds.
        """
        with self._store.transaction() as connection:
            settled = settle(connection, id, answer, by)
            if settled and good_for:
                expiry = update(items).values(expires_at=time.time() + good_for)
                connection.execute(expiry.where(items.c.id == id))
            return settled

    def unspent(self, kind: Kind, key: str) -> Item | None:
        """The oldest item with this key that is open, or whose answer nobody has acted on."""
        same = (items.c.kind == kind) & (items.c.key == key)
        return next(iter(self._find(same & items.c.spent_at.is_(None) & _in_time(), 1)), None)

    def spend(self, id: str) -> bool:
        """Use an item up, closing it if it is open. Of several who try at once, one gets True."""
        with self._store.transaction() as connection:
            _settle(connection, items.c.id == id, CLEARED, None)
            unspent = update(items).where(items.c.id == id, items.c.spent_at.is_(None), _in_time())
            return connection.execute(unspent.values(spent_at=time.time())).rowcount == 1

    def _find(self, condition: ColumnElement[bool], limit: int | None = None) -> list[Item]:
        with self._store.read() as connection:
            query = (
                select(items).where(condition).order_by(items.c.created_at, items.c.id).limit(limit)
            )
            return [Item(**row) for row in connection.execute(query).mappings()]


@dataclass(frozen=True, slots=True)
class Posted:
    item: Item
    is_new: bool


def add(connection: Connection, notices: Sequence[Notice]) -> list[Posted]:
    """Post distinct notices as part of a larger transaction."""
    if not notices:
        return []
    now = time.time()
    _tidy(connection, now)
    names = [field.name for field in fields(Notice)]
    rows = [
        {
            "id": secrets.token_hex(6),
            "created_at": now,
            **{name: getattr(n, name) for name in names},
        }
        for n in notices
    ]
    drawn = {row["id"] for row in rows}
    statement = insert(connection, items)
    upsert = statement.on_conflict_do_update(
        index_elements=["kind", "key"],
        index_where=_unsettled,
        set_={"title": statement.excluded.title, "detail": statement.excluded.detail},
    )
    result = connection.execute(upsert.returning(items), rows)
    return [Posted(Item(**row), row["id"] in drawn) for row in result.mappings()]


def settle(connection: Connection, id: str, answer: str, by: str) -> bool:
    return _settle(connection, items.c.id == id, answer, by)


def clear_all(connection: Connection, ids: Sequence[str]) -> None:
    for group in groups(ids):
        _settle(connection, items.c.id.in_(group), CLEARED, None)


def _settle(
    connection: Connection, which: ColumnElement[bool], answer: str, by: str | None
) -> bool:
    statement = update(items).where(which, _open())
    values = {"answer": answer, "answered_by": by, "settled_at": time.time()}
    return connection.execute(statement.values(values)).rowcount > 0


def _tidy(connection: Connection, now: float) -> None:
    """Remove what is long settled, or expired unanswered and would stand in a new item's way."""
    lapsed = _unsettled & (items.c.expires_at <= now)
    old = select(items.c.id).where(or_(lapsed, items.c.settled_at < now - _KEEP_SETTLED))
    connection.execute(delete(items).where(items.c.id.in_(old.with_for_update(skip_locked=True))))


def _in_time() -> ColumnElement[bool]:
    return or_(items.c.expires_at.is_(None), items.c.expires_at > time.time())


def _open() -> ColumnElement[bool]:
    return _unsettled & _in_time()
