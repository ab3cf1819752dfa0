"""Logged calls, one row each."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    Index,
    Table,
    delete,
    func,
    select,
    tuple_,
)

from mcp_actions.store import call_totals
from mcp_actions.store.call_log import SUCCESSES, Entry
from mcp_actions.store.schema import Serial, Words, metadata, storable

_LONGEST_NAME = 200  # an agent can ask for a tool of any name, and PostgreSQL bounds index keys
_PRUNE_AT_ONCE = 5_000  # more than a batch adds, and still a short transaction
_MATCHED = ("flow_run", "tool", "server", "caller", "outcome")  # as a rule, the narrowest first
_SAMPLE = 2_000  # index entries; counting these takes a fraction of a millisecond

calls = Table(
    "calls",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("time", Double, nullable=False),
    Column("caller", Words, nullable=False),
    Column("flow_run", Words),
    Column("server", Words, nullable=False),
    Column("tool", Words, nullable=False),
    Column("decision", Words, nullable=False),
    Column("duration", Double, nullable=False),
    Column("outcome", Words, nullable=False),
    Column("failed", Boolean, nullable=False),
    Index("ix_calls_time", "time", "id"),
    *(Index(f"ix_calls_{name}", name, "time", "id") for name in _MATCHED),
)
_failed = calls.c.failed.is_(True)
_of_failures: dict[str, Any] = {"sqlite_where": _failed, "postgresql_where": _failed}
Index("ix_calls_failures", calls.c.time, calls.c.id, **_of_failures)
Index("ix_calls_server_failures", calls.c.server, calls.c.time, calls.c.id, **_of_failures)


@dataclass(frozen=True, slots=True)
class LoggedCall:
    id: int
    time: float
    caller: str
    flow_run: str | None
    server: str
    tool: str
    decision: str
    duration: float
    outcome: str
    failed: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    server: str | None = None
    tool: str | None = None
    caller: str | None = None
    flow_run: str | None = None
    outcome: str | None = None
    failed: bool = False
    since: float | None = None


def append(connection: Connection, entries: Sequence[Entry], keep_seconds: float) -> None:
    entries = [_fitted(entry) for entry in entries]
    rows = [{**entry._asdict(), "failed": entry.outcome not in SUCCESSES} for entry in entries]
    connection.execute(calls.insert(), rows)
    cutoff = max(0, time.time() - keep_seconds)
    old = select(calls.c.id).where(calls.c.time < cutoff).order_by(calls.c.time)
    old = old.limit(_PRUNE_AT_ONCE).with_for_update(skip_locked=True)
    connection.execute(delete(calls).where(calls.c.id.in_(old)))
    call_totals.add(connection, entries, cutoff)


def page(connection: Connection, only: Filter, before: int | None, limit: int) -> list[LoggedCall]:
    """Newest first, starting after the call whose id is `before`."""
    query = select(calls).order_by(calls.c.time.desc(), calls.c.id.desc()).limit(limit)
    query = query.where(*_conditions(connection, only))
    if only.since is not None:
        query = query.where(calls.c.time >= only.since)
    if before is not None:
        moment = connection.scalar(select(calls.c.time).where(calls.c.id == before))
        if moment is None:  # pruned, and so is everything older
            return []
        query = query.where(tuple_(calls.c.time, calls.c.id) < (moment, before))
    return [LoggedCall(*row) for row in connection.execute(query)]


def _conditions(connection: Connection, only: Filter) -> list[ColumnElement[bool]]:
    """Written so that the index with the fewest matches is the one that is read.

    SQLite has no statistics to choose by. So each is sampled, and the others are hidden from it.
    """
    wanted = {name: getattr(only, name) for name in _MATCHED if getattr(only, name)}
    indexed = {name: calls.c[name] == value for name, value in wanted.items()}
    hidden = {name: calls.c[name].concat("") == value for name, value in wanted.items()}
    if only.failed or (only.outcome and only.outcome not in SUCCESSES):
        indexed["failed"], hidden["failed"] = _failed, calls.c.failed.is_not(False)
        if "server" in wanted:  # the two share an index
            indexed["server"] &= _failed
    if len(indexed) < 2:
        return list(indexed.values())
    samples = (select(1).where(each).limit(_SAMPLE).subquery() for each in indexed.values())
    counts = (select(func.count()).select_from(each).scalar_subquery() for each in samples)
    sizes = dict(zip(indexed, connection.execute(select(*counts)).one(), strict=True))
    narrowest = min(sizes, key=sizes.__getitem__)
    return list((hidden | {narrowest: indexed[narrowest]}).values())


def _fitted(entry: Entry) -> Entry:
    """Names as they will be stored, so that totals are grouped as the database groups them."""
    names = entry.caller + entry.server + entry.tool
    if len(names) <= _LONGEST_NAME and names.isprintable():
        return entry
    return entry._replace(
        caller=storable(entry.caller[:_LONGEST_NAME]),
        server=storable(entry.server[:_LONGEST_NAME]),
        tool=storable(entry.tool[:_LONGEST_NAME]),
    )
