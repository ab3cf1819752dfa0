"""What Prefect's context says about the runs around a call.

Prefect has no public way to ask some of this. Each private name used here has a test.
"""

import logging
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

from prefect.context import FlowRunContext, TaskRunContext
from prefect.logging import get_logger, get_run_logger
from prefect.transactions import BaseTransaction, get_transaction

from mcp_actions.caller import Caller


def caller() -> Caller:
    context = FlowRunContext.get()
    if context is None or context.flow is None or context.flow_run is None:
        return Caller(kind="flow")
    return Caller(kind="flow", name=context.flow.name, flow_run=str(context.flow_run.id))


def logger() -> "logging.Logger | logging.LoggerAdapter[logging.Logger]":
    in_run = TaskRunContext.get() or FlowRunContext.get()
    return get_run_logger() if in_run else get_logger("mcp_actions")


def task_runs() -> Iterator[TaskRunContext]:
    """The context of each task run that is under way around this code, innermost first."""
    context: Any = TaskRunContext.get()
    last = None
    while isinstance(context, TaskRunContext):
        if context.task_run.id != last:  # the engine enters each run's context twice
            yield context
        last = context.task_run.id
        context = context._token and context._token.old_value


def raise_if_cancelled() -> None:
    """Stop a submitted task whose flow run is being cancelled. Prefect itself lets it run on."""
    flow = FlowRunContext.get()
    events = getattr(flow and flow.task_runner, "_cancel_events", {})
    if not any((event := events.get(run.task_run.id)) and event.is_set() for run in task_runs()):
        return
    # The event is also set when the flow merely returns or fails, and a write should then finish.
    # A cancelled flow differs in that its thread is unwinding from a signal.
    for handled in sys._current_exceptions().values():
        error = handled[1] if isinstance(handled, tuple) else handled  # a tuple on Python 3.11
        if _is_interruption(error):
            raise CancelledError("The flow run was cancelled.")


def _is_interruption(error: object) -> bool:
    from prefect.exceptions import TerminationSignal

    return isinstance(error, TerminationSignal | KeyboardInterrupt)


def when_undone(forget: Callable[[], None]) -> None:
    """Call `forget` if a rollback undoes what the running task has done.

    Every task is a transaction, and is rolled back when a task around it fails. That undoes
    nothing by itself: it takes a `transaction()` block or a rollback hook.
    """
    chain: list[BaseTransaction] = []
    transaction = get_transaction()
    # One that has ended gives the active one as its parent, which would close a circle.
    while transaction and not any(transaction is each for each in chain):
        chain.append(transaction)
        transaction = transaction.get_parent()
    in_block = len(chain) > len(list(task_runs()))

    def on_rollback(_: object) -> None:
        hooks = (hook for each in chain for hook in each.on_rollback_hooks)
        if in_block or any(getattr(hook, "log_on_run", True) for hook in hooks):
            forget()

    on_rollback.log_on_run = False  # type: ignore[attr-defined]  # as on Prefect's own hooks
    if chain:
        chain[0].on_rollback_hooks.append(on_rollback)
