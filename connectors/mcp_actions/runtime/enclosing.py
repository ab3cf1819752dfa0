"""What Prefect's context says about the runs around a call.

Prefect has no public way to ask some of this. Each private name used here has a test.
"""

import logging
import sys
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from prefect.context import FlowRunContext, SyncClientContext, TaskRunContext
from prefect.logging import get_logger, get_run_logger

from mcp_actions.caller import Caller
from mcp_actions.runtime import runs

_clients: dict[int, SyncClientContext] = {}  # by the id of a flow run's context


def caller() -> Caller:
    flow = FlowRunContext.get()
    if flow and flow.flow and flow.flow_run:
        return Caller(kind="flow", name=flow.flow.name, flow_run=str(flow.flow_run.id))
    for run in reversed(runs.around()):  # in a thread of the user's own
        if run.is_flow and not (run.record.state and run.record.state.is_final()):
            return Caller(kind="flow", name=run.name, flow_run=str(run.record.id))
    return Caller(kind="flow")


def logger() -> "logging.Logger | logging.LoggerAdapter[logging.Logger]":
    in_run = TaskRunContext.get() or FlowRunContext.get()
    return get_run_logger() if in_run else get_logger("mcp_actions")


@contextmanager
def sync_client() -> Iterator[None]:
    """An async flow has none, and each sync task run would spend 40 ms or more on making one."""
    flow = FlowRunContext.get()
    if flow is None or SyncClientContext.get():
        yield
        return
    if id(flow) not in _clients:
        made = SyncClientContext()
        weakref.finalize(made, made.client.__enter__().__exit__)
        weakref.finalize(flow, _clients.pop, id(flow), None)
        _clients[id(flow)] = made
    token = SyncClientContext.__var__.set(_clients[id(flow)])
    try:
        yield
    finally:
        SyncClientContext.__var__.reset(token)


def has_siblings() -> bool:
    """Whether other task runs may have been started together with one around this code."""
    flow = FlowRunContext.get()
    submitted = getattr(flow and flow.task_runner, "_cancel_events", {})
    return any(each.task.isasync or each.task_run.id in submitted for each in runs.task_contexts())


def raise_if_cancelled() -> None:
    """Stop a submitted task whose flow run is being cancelled. Prefect itself lets it run on."""
    flow = FlowRunContext.get()
    events = getattr(flow and flow.task_runner, "_cancel_events", {})
    own = (events.get(each.task_run.id) for each in runs.task_contexts())
    if not any(event and event.is_set() for event in own):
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
    chain = runs.transactions()
    in_block = len(chain) > sum(not run.is_flow for run in runs.around())

    def on_rollback(_: object) -> None:
        hooks = (hook for each in chain for hook in each.on_rollback_hooks)
        if in_block or any(getattr(hook, "log_on_run", True) for hook in hooks):
            forget()

    on_rollback.log_on_run = False  # type: ignore[attr-defined]  # as on Prefect's own hooks
    if chain and not chain[0].is_committed():
        chain[0].on_rollback_hooks.append(on_rollback)
