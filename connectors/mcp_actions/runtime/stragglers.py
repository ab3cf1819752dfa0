"""Calls that a task submitted and did not wait for.

Prefect retries a task while they still run. They would then count as the retry's own, and go out
beside the retry's equal writes.
"""

import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar
from uuid import UUID

from prefect.client.schemas import TaskRun
from prefect.futures import PrefectFuture

from mcp_actions.runtime import enclosing

T = TypeVar("T")

_at_submission: ContextVar[tuple[TaskRun, ...]] = ContextVar("at_submission", default=())
_submitted: dict[UUID, dict[int, list[PrefectFuture[Any]]]] = {}  # by task run and run count


def task_runs() -> list[TaskRun]:
    """The task runs around this code, innermost first, as they were when it was submitted."""
    runs = {each.task_run.id: each.task_run for each in enclosing.task_runs()}
    return list((runs | {run.id: run for run in _at_submission.get()}).values())


def tracked(submit: Callable[[], T]) -> T:
    """Call `submit`, which returns a future or a list of them."""
    token = _at_submission.set(tuple(run.model_copy() for run in task_runs()))
    try:
        submitted = submit()
    finally:
        _at_submission.reset(token)
    futures: list[Any] = submitted if isinstance(submitted, list) else [submitted]
    for context in enclosing.task_runs():
        if context.task.retries:
            run = context.task_run
            if run.id not in _submitted:
                weakref.finalize(run, _submitted.pop, run.id, None)
            kept = _submitted.setdefault(run.id, {}).setdefault(run.run_count, [])
            kept.extend(each for each in futures if isinstance(each, PrefectFuture))
    return submitted


def wait_for_earlier() -> None:
    """Let those of earlier attempts end, so that the journal knows their outcomes."""
    for run in task_runs() if _submitted else ():
        attempts = _submitted.get(run.id, {})
        for count in range(1, run.run_count):
            for future in attempts.get(count, ()):
                future.wait()
            attempts.pop(count, None)
