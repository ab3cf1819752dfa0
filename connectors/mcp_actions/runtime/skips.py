"""Tasks that a retry skips, because Prefect has cached their results.

Their writes stay done, so an equal write elsewhere must not take those records for its own. A
record therefore names the cache keys around it. A key is not always its task's identity, though:
one with other inputs on the retry runs again under a new key, and must still find its records.
"""

import asyncio
import time
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any
from uuid import UUID

from prefect.transactions import BaseTransaction

from mcp_actions.errors import OutcomeUnknown
from mcp_actions.runtime import runs

QUIET = 1.0  # seconds without a skip, after which the tasks submitted together have had their turn

_CACHED = "cached\n"


@dataclass
class _Seen:
    """The cache keys of one attempt."""

    skipped: set[str] = field(default_factory=set)
    taken_over: set[str] = field(default_factory=set)
    quiet_at: dict[str, float] = field(default_factory=dict)  # by task name


_seen: dict[tuple[UUID, int], _Seen] = {}


class Skips:
    """What they mean for the writes of the running code."""

    def __init__(self, around: Sequence[runs.Run]) -> None:
        self._around = around
        self._cached = {
            each.key: _name(each)
            for each in runs.transactions()
            if each.key and each.write_on_commit
        }

    @property
    def marks(self) -> dict[str, int]:
        """For a record to hold beside its run counts."""
        return {f"{_CACHED}{key}\n{name}": 1 for key, name in self._cached.items()}

    async def let_siblings_pass(self) -> None:
        """Wait for the runs of the same task that started with this one to be skipped."""
        for name in self._cached.values():
            quiet_at = _seen_by(self._around).quiet_at
            quiet_at.setdefault(name, time.monotonic() + QUIET)
            while (left := quiet_at[name] - time.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(left)

    def leaves(self, theirs: Mapping[str, int]) -> bool:
        """Whether a record with these marks is another task's. If not, it is taken."""
        marks = (mark.split("\n", 2)[1:] for mark in theirs if mark.startswith(_CACHED))
        others = {key: name for key, name in marks if key not in self._cached}
        if not others:
            return False
        seen, names = _seen_by(self._around), {run.name for run in self._around}
        if not (seen.skipped.isdisjoint(others) and names.issuperset(others.values())):
            return True
        seen.taken_over.update(others)
        return False


def _name(transaction: BaseTransaction) -> str:
    """Of the task, and empty for a `transaction(key=...)` in a flow's own code."""
    return str((getattr(transaction.logger, "extra", None) or {}).get("task_name", ""))


def _seen_by(around: Sequence[runs.Run]) -> _Seen:
    root = next((run for run in around if run.retries), around[0])
    key = root.record.id, root.count
    if key not in _seen:
        weakref.finalize(root.record, _seen.pop, key, None)
    return _seen.setdefault(key, _Seen())


def _note_skip(transaction: BaseTransaction, key: str) -> None:
    if not (around := runs.around()):
        return
    seen, name = _seen_by(around), _name(transaction)
    seen.skipped.add(key)
    if seen.quiet_at.get(name, 0) > time.monotonic():
        seen.quiet_at[name] = time.monotonic() + QUIET
    if key in seen.taken_over:
        raise OutcomeUnknown(
            f"Another run of {name} was given this cached run's answer to an equal write, so its "
            "own write may be missing. Check the other system. To prevent this, make the two "
            "writes differ, or call the task in the same order on each attempt."
        )


def _take_notes() -> None:
    stage = BaseTransaction.stage

    @wraps(stage)
    def stage_noted(transaction: BaseTransaction, *args: Any, **kwargs: Any) -> None:
        if transaction.key and transaction.is_committed():  # how the engine knows a cache hit
            _note_skip(transaction, transaction.key)
        stage(transaction, *args, **kwargs)

    BaseTransaction.stage = stage_noted  # type: ignore[method-assign,assignment]


_take_notes()
