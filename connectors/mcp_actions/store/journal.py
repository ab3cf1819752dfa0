"""The write journal's table. `calls.journal` gives it its meaning."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import (
    Column,
    Connection,
    Double,
    Index,
    Row,
    Table,
    Text,
    bindparam,
    delete,
    select,
    update,
)

from mcp_actions.store import inbox
from mcp_actions.store.schema import Sealed, Words, groups, metadata

Summary = Row[str, str, str]
"""A record's id, digest and tries."""

_PAGE = 64
_PRUNE_AT_ONCE = 5_000

records = Table(
    "journal",
    metadata,
    Column("id", Text, primary_key=True),  # sorts by age
    Column("run", Words, nullable=False),
    Column("digest", Text, nullable=False),
    Column("tries", Text, nullable=False),  # of the attempt that wrote or last claimed it, as JSON
    Column("server", Words, nullable=False),
    Column("tool", Words, nullable=False),
    Column("arguments", Sealed),  # until it is answered, for the person who may have to resolve it
    Column("result", Sealed),
    Column("resolution", Text),
    Column("inbox_id", Text),
    Column("settled_at", Double, index=True),
    Index("ix_journal_write", "run", "digest", "id"),
)
_by_id = update(records).where(records.c.id == bindparam("record"))
_by_id_unreported = _by_id.where(records.c.inbox_id.is_(None))
_insert = records.insert()
_light = select(records.c.id, records.c.digest, records.c.tries)


def add(connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    connection.execute(_insert, rows)


def few_alike(
    connection: Connection, run: str, digests: Sequence[str]
) -> dict[str, list[Summary]] | None:
    """All records of these writes, oldest first; None if they are many, which calls for `alike`."""
    found: dict[str, list[Summary]] = defaultdict(list)
    for group in groups(digests):
        most = 4 * len(group) + _PAGE
        query = _light.where(records.c.run == run, records.c.digest.in_(group)).limit(most)
        rows = connection.execute(query).all()
        if len(rows) == most:
            return None
        for row in sorted(rows, key=lambda row: row.id):
            found[row.digest].append(row)
    return found


def alike(connection: Connection, run: str, digest: str, after: str) -> Iterator[Summary]:
    """The records of one write, oldest first, fetched as they are needed."""
    query = _light.where(records.c.run == run, records.c.digest == digest)
    query = query.order_by(records.c.id).limit(_PAGE)
    while rows := connection.execute(query.where(records.c.id > after)).all():
        yield from rows
        after = rows[-1].id


def take(connection: Connection, ids: Sequence[str], tries: str) -> dict[str, Row[Any]]:
    """Mark records as claimed, and read them. One that was just forgotten is left out."""
    statement = update(records).values(tries=tries).returning(records)
    return {
        row.id: row
        for group in groups(ids)
        for row in connection.execute(statement.where(records.c.id.in_(group)))
    }


def unsettled(connection: Connection, id: str) -> Row[Any] | None:
    query = select(records).where(records.c.id == id, records.c.settled_at.is_(None))
    return connection.execute(query.with_for_update()).first()


def unreported(connection: Connection) -> Sequence[Row[str, str]]:
    """The id and server of each record that has no outcome, and no inbox item about that."""
    waiting = records.c.settled_at.is_(None), records.c.inbox_id.is_(None)
    return connection.execute(select(records.c.id, records.c.server).where(*waiting)).all()


def link(connection: Connection, inbox_ids: Mapping[str, str]) -> None:
    if inbox_ids:
        connection.execute(_by_id, [{"record": id, "inbox_id": i} for id, i in inbox_ids.items()])


def answer(connection: Connection, results: Mapping[str, bytes]) -> None:
    """Also clears the inbox item of a write that was given up on."""
    if not results:
        return
    settled = {"arguments": None, "resolution": None, "settled_at": time.time()}
    rows = [{"record": id, "result": result, **settled} for id, result in results.items()]
    if connection.execute(_by_id_unreported, rows).rowcount == len(rows):
        return
    connection.execute(_by_id, rows)
    reported = select(records.c.inbox_id).where(records.c.inbox_id.is_not(None))
    for group in groups(list(results)):
        inbox.clear_all(
            connection, connection.scalars(reported.where(records.c.id.in_(group))).all()
        )


def resolve(connection: Connection, id: str, resolution: str) -> None:
    settled = {"arguments": None, "resolution": resolution, "settled_at": time.time()}
    connection.execute(_by_id, {"record": id, **settled})


def remove(connection: Connection, ids: Sequence[str]) -> None:
    for group in groups(ids):
        statement = delete(records).where(records.c.id.in_(group)).returning(records.c.inbox_id)
        inbox.clear_all(connection, [item for item in connection.scalars(statement) if item])


def prune(connection: Connection, before: float) -> bool:
    """Remove some records that were settled before then. True if more may be left."""
    old = select(records.c.id).where(records.c.settled_at < before).limit(_PRUNE_AT_ONCE)
    statement = delete(records).where(records.c.id.in_(old.with_for_update(skip_locked=True)))
    return connection.execute(statement).rowcount == _PRUNE_AT_ONCE
