"""Calls that a task submitted and did not wait for.

Prefect retries a task while they still run. The retry waits for them, so that it finds their
answers, also where they run in other processes.
"""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar
from uuid import UUID

from prefect.context import TaskRunContext
from prefect.futures import PrefectFuture

from mcp_actions.runtime import runs

T = TypeVar("T")

_submitted: dict[UUID, dict[int, list[PrefectFuture[Any]]]] = {}  # by task run and run count


def tracked(submit: Callable[[], T]) -> T:
    """Call `submit`, which returns a future or a list of them."""
    if TaskRunContext.get() is None:
        return submit()
    submitted = runs.handed_over(submit)()
    futures: list[Any] = submitted if isinstance(submitted, list) else [submitted]
    for run in (run for run in runs.around() if run.retries and not run.is_flow):
        id = run.record.id
        if id not in _submitted:
            weakref.finalize(run.record, _submitted.pop, id, None)
        kept = _submitted.setdefault(id, {}).setdefault(run.count, [])
        kept.extend(each for each in futures if isinstance(each, PrefectFuture))
    return submitted


def wait_for_earlier() -> None:
    """Let those of earlier attempts end, so that the journal knows their outcomes."""
    for run in runs.around() if _submitted else ():
        attempts = _submitted.get(run.record.id, {})
        for count in range(1, run.count):
            for future in attempts.get(count, ()):
                future.wait()
            attempts.pop(count, None)
