"""Logged calls, one row each."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Boolean, Column, Connection, Double, Index, Table, delete, select, tuple_

from mcp_actions.store import call_totals
from mcp_actions.store.call_log import SUCCESSES, Entry
from mcp_actions.store.schema import Serial, Words, metadata, storable

_LONGEST_NAME = 200  # an agent can ask for a tool of any name, and PostgreSQL bounds index keys
_PRUNE_AT_ONCE = 5_000  # more than a batch adds, and still a short transaction
_MATCHED = ("flow_run", "tool", "server", "caller", "outcome")  # the narrowest first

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
    for rank, name in enumerate(name for name in _MATCHED if getattr(only, name)):
        # SQLite has no statistics to choose an index by, so all but the narrowest are hidden.
        column = calls.c[name].concat("") if rank else calls.c[name]
        query = query.where(column == getattr(only, name))
    if only.failed or (only.outcome and only.outcome not in SUCCESSES):
        query = query.where(_failed)
    if only.since is not None:
        query = query.where(calls.c.time >= only.since)
    if before is not None:
        moment = connection.scalar(select(calls.c.time).where(calls.c.id == before))
        if moment is None:  # pruned, and so is everything older
            return []
        query = query.where(tuple_(calls.c.time, calls.c.id) < (moment, before))
    return [LoggedCall(*row) for row in connection.execute(query)]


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
