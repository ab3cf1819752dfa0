"""Running totals of the call log, so that charts and metrics never read the calls themselves."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Integer,
    Table,
    Text,
    bindparam,
    delete,
    func,
    select,
    tuple_,
)

from mcp_actions.store.call_log import SUCCESSES, Entry
from mcp_actions.store.schema import Words, insert, metadata

MINUTE, HOUR, DAY = 60, 3_600, 86_400
BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
"""Upper edges of the latency buckets, in seconds. A last bucket takes the rest."""

_LONGEST_WINDOW = {MINUTE: 2 * HOUR, HOUR: 3 * DAY, DAY: 36_500 * DAY}
_KEY = ("per", "step", "start", "server", "name")
_BUCKETS = [f"bucket_{number}" for number in range(len(BOUNDS) + 1)]
_SUMS = ("errors", "seconds", *_BUCKETS)

# Rows per "server" and per "tool" cover `step` seconds; those per "outcome" cover all time.
totals = Table(
    "call_totals",
    metadata,
    Column("per", Text, primary_key=True),
    Column("step", Integer, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("server", Words, primary_key=True),
    Column("name", Words, primary_key=True),
    Column("errors", BigInteger, nullable=False),
    Column("seconds", Double, nullable=False),
    *(Column(name, BigInteger, nullable=False) for name in _BUCKETS),
)
_OLD = select(*totals.primary_key).where(
    totals.c.per.in_(["server", "tool"]),
    totals.c.step == bindparam("step"),
    totals.c.start < bindparam("before"),
)
_ANY_OLD = _OLD.limit(1)


@dataclass(frozen=True, slots=True)
class Tally:
    calls: int
    errors: int
    seconds: float
    """The sum of the durations."""
    p50: float | None
    p95: float | None
    """Estimated from `buckets`, as Prometheus does."""
    buckets: tuple[int, ...]
    """Calls in each bucket of `BOUNDS`; not cumulative."""


@dataclass(frozen=True, slots=True)
class Point:
    start: int
    tally: Tally


@dataclass(frozen=True, slots=True)
class Total:
    server: str
    name: str
    """The tool, or the outcome."""
    tally: Tally


@dataclass(frozen=True, slots=True)
class Activity:
    step: int
    """Seconds that each point covers. Days begin at midnight UTC."""
    points: list[Point]
    """Oldest first, with the empty ones."""
    overall: Tally
    busiest: list[Total]


def add(connection: Connection, entries: Sequence[Entry], cutoff: float) -> None:
    by_minute: dict[tuple[int, str, str, str], list[float]] = defaultdict(_zeros)
    for entry in entries:
        sums = by_minute[
            int(entry.time // MINUTE) * MINUTE, entry.server, entry.tool, entry.outcome
        ]
        sums[0] += entry.outcome not in SUCCESSES
        sums[1] += entry.duration
        sums[2 + bisect_left(BOUNDS, entry.duration)] += 1

    now = time.time()
    oldest = {step: int(max(cutoff, now - span)) - step for step, span in _LONGEST_WINDOW.items()}
    parts: dict[tuple[str, int, int, str, str], list[list[float]]] = defaultdict(list)
    for (minute, server, tool, outcome), sums in by_minute.items():
        parts["outcome", 0, 0, server, outcome].append(sums)
        for step in oldest:
            if (start := minute - minute % step) >= oldest[step]:
                parts["server", step, start, server, ""].append(sums)
                parts["tool", step, start, server, tool].append(sums)

    # Sorted, so that concurrent writers lock rows in one order and cannot deadlock.
    rows = [
        dict(zip((*_KEY, *_SUMS), (*key, *_add_up(parts[key])), strict=True))
        for key in sorted(parts)
    ]
    statement = insert(connection, totals)
    increments = {name: totals.c[name] + statement.excluded[name] for name in _SUMS}
    connection.execute(statement.on_conflict_do_update(index_elements=_KEY, set_=increments), rows)
    for step, start in oldest.items():
        _prune(connection, step, start)


def activity(connection: Connection, seconds: float, server: str | None, tools: int) -> Activity:
    """The last `seconds`, rounded up to whole steps, with the `tools` busiest tools."""
    step = next((step for step, span in _LONGEST_WINDOW.items() if seconds <= span), DAY)
    last = int(time.time() // step) * step
    starts = range(last, int(last - seconds), -step)[::-1]
    within = [totals.c.step == step, totals.c.start.between(starts[0], last)]
    if server:
        within.append(totals.c.server == server)
    sums = [func.sum(totals.c[name]) for name in _SUMS]

    timeline = select(totals.c.start, *sums).where(totals.c.per == "server", *within)
    found = {start: rest for start, *rest in connection.execute(timeline.group_by(totals.c.start))}
    tool = totals.c.server, totals.c.name
    ranking = select(*tool, *sums).where(totals.c.per == "tool", *within).group_by(*tool)
    ranking = ranking.order_by(sum(sums[3:], sums[2]).desc(), *tool).limit(tools)
    return Activity(
        step,
        [Point(start, _tally(found.get(start, _zeros()))) for start in starts],
        _tally(_add_up([_zeros(), *found.values()])),
        [Total(row[0], row[1], _tally(row[2:])) for row in connection.execute(ranking)],
    )


def all_time(connection: Connection) -> list[Total]:
    """By server and outcome. Retention leaves these alone, so they only grow."""
    query = select(totals.c.server, totals.c.name, *(totals.c[name] for name in _SUMS))
    query = query.where(totals.c.per == "outcome").order_by(totals.c.server, totals.c.name)
    return [Total(row[0], row[1], _tally(row[2:])) for row in connection.execute(query)]


def _prune(connection: Connection, step: int, before: int) -> None:
    window = {"step": step, "before": before}
    if connection.execute(_ANY_OLD, window).first():
        unlocked = _OLD.with_for_update(skip_locked=True)
        connection.execute(delete(totals).where(tuple_(*totals.primary_key).in_(unlocked)), window)


def _zeros() -> list[float]:
    return [0] * len(_SUMS)


def _add_up(rows: Sequence[Sequence[Any]]) -> list[Any]:
    return [sum(column) for column in zip(*rows, strict=True)]


def _tally(sums: Sequence[Any]) -> Tally:
    errors, seconds, *counts = sums
    buckets = tuple(int(count) for count in counts)  # PostgreSQL sums to Decimal
    p50, p95 = _quantile(buckets, 0.5), _quantile(buckets, 0.95)
    return Tally(sum(buckets), int(errors), float(seconds), p50, p95, buckets)


def _quantile(buckets: Sequence[int], share: float) -> float | None:
    running = list(accumulate(buckets))
    if not running[-1]:
        return None
    rank = share * running[-1]
    index = bisect_left(running, rank)
    if index == len(BOUNDS):
        return BOUNDS[-1]
    low, high = (0, *BOUNDS)[index], BOUNDS[index]
    return high - (high - low) * (running[index] - rank) / buckets[index]
