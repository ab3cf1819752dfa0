"""Which attempts of which flow runs and task runs a piece of code belongs to.

Prefect's context does not say so in a thread of the user's own, nor once the attempt that handed
work over has ended. So entering a run, starting a thread or process, and submitting to a thread
pool are wrapped to take a note. Only this package reads them; Prefect's context stays as it is.
"""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, Token
from dataclasses import dataclass
from functools import partial, wraps
from multiprocessing.process import BaseProcess, current_process
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet, WeakValueDictionary

from prefect.client.schemas import FlowRun, TaskRun
from prefect.context import ContextModel, FlowRunContext, SettingsContext, TaskRunContext
from prefect.transactions import BaseTransaction, get_transaction

T = TypeVar("T")
_STARTED_BY_A_RUN = "_mcp_actions_started_by_a_run"
_Context = FlowRunContext | TaskRunContext


@dataclass(frozen=True, eq=False, slots=True)
class Run:
    """One attempt. Prefect keeps `record` up to date, while `count` stays as it was."""

    record: FlowRun | TaskRun
    count: int
    name: str
    retries: bool
    """Whether there can be another attempt, as there can of any flow run."""
    settings: SettingsContext | None

    @property
    def is_flow(self) -> bool:
        return isinstance(self.record, FlowRun)


class _Note(NamedTuple):
    runs: tuple[Run, ...] = ()
    transactions: tuple[BaseTransaction, ...] = ()
    whole: bool = False
    """This very work was handed over by those runs. A thread may also serve others, by a queue."""


_note = ContextVar("note", default=_Note())  # noqa: B039 - it is immutable
_entered: dict[int, tuple[Run, Token[_Note]]] = {}  # by the id of Prefect's context


def around() -> list[Run]:
    """Outermost first."""
    found = {run.record.id: run for run in _note.get().runs}
    tasks = [*task_contexts()][::-1]
    above = [task for task in tasks if task.task_run.flow_run_id is None]
    for context in (*above, FlowRunContext.get(), *tasks):
        if context and (record := _record(context)) and record.id not in found:
            found[record.id] = _run(context, record)
    return list(found.values())


def beside(thread: threading.Thread) -> list[Run]:
    """The other attempts under way, if this work on `thread` could have come from one of them."""
    if _is_accounted_for(thread):
        return []
    own = {(run.record.id, run.count) for run in around()}
    live = [*_early_runs(), *(run for run, _ in list(_entered.values()))]
    return [run for run in live if (run.record.id, run.count) not in own]


def lost_track_of(thread: threading.Thread) -> bool:
    """Whether a run that is under way may have started `thread` before notes were taken."""
    return thread in _early_threads and bool(_early_runs())


def in_a_runs_process() -> bool:
    """Whether a run in another process has started this one."""
    return hasattr(current_process(), _STARTED_BY_A_RUN)


def use_settings_of(found: list[Run]) -> None:
    """For the rest of this asyncio task. They name Prefect's server, and a thread has none."""
    if found and found[-1].settings and not FlowRunContext.get():
        SettingsContext.__var__.set(found[-1].settings)


def task_contexts() -> Iterator[TaskRunContext]:
    """Prefect's own context of each task run around this code, innermost first."""
    context: Any = TaskRunContext.get()
    last = None
    while isinstance(context, TaskRunContext):
        if context.task_run.id != last:  # the engine enters each run's context twice
            yield context
        last = context.task_run.id
        context = context._token and context._token.old_value


def transactions() -> list[BaseTransaction]:
    """Those around this code, innermost first. Every task run is one."""
    chain: dict[int, BaseTransaction] = {}
    transaction = get_transaction()
    # One that has ended gives the active one as its parent, which would close a circle.
    while transaction and id(transaction) not in chain:
        chain[id(transaction)] = transaction
        transaction = transaction.get_parent()
    return list((chain | {id(each): each for each in _note.get().transactions}).values())


def handed_over(work: Callable[[], T]) -> Callable[[], T]:
    """`work`, which belongs to the present attempts wherever and whenever it is called."""
    return partial(_under, _here(_is_accounted_for(threading.current_thread())), work)


def _here(whole: bool) -> _Note:
    return _Note(tuple(around()), tuple(transactions()), whole)


def _under(note: _Note, work: Callable[[], T]) -> T:
    token = _note.set(note)
    try:
        return work()
    finally:
        _note.reset(token)


def _is_accounted_for(thread: threading.Thread) -> bool:
    return thread is threading.main_thread() or _note.get().whole or bool(FlowRunContext.get())


def _record(context: _Context) -> FlowRun | TaskRun | None:
    return context.task_run if isinstance(context, TaskRunContext) else context.flow_run


def _run(context: _Context, record: FlowRun | TaskRun) -> Run:
    if isinstance(context, TaskRunContext):
        name, retries = context.task.name, bool(context.task.retries)
    else:
        name, retries = context.flow.name if context.flow else "", True
    return Run(record, record.run_count, name, retries, SettingsContext.get())


def _early_runs() -> list[Run]:
    live = (context for context in list(_early_contexts.values()) if context._token)
    return [_run(context, record) for context in live if (record := _record(context))]


def _enter(context: _Context) -> _Context:
    can_retry = not isinstance(context, TaskRunContext) or context.task.retries
    if can_retry and (record := _record(context)) and record.run_count:
        run = _run(context, record)
        outer = (each for each in around() if each.record.id != record.id)
        _entered[id(context)] = run, _note.set(_note.get()._replace(runs=(*outer, run)))
    return ContextModel.__enter__(context)


def _exit(context: _Context, *error: object) -> None:
    if entry := _entered.pop(id(context), None):
        _note.reset(entry[1])
    ContextModel.__exit__(context, *error)


def _take_notes() -> None:
    start, spawn = threading.Thread.start, BaseProcess.start
    submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @wraps(start)
    def start_noted(thread: threading.Thread) -> None:
        if (note := _here(whole=False)).runs:
            thread.run = partial(_under, note, thread.run)  # type: ignore[method-assign]
        start(thread)

    @wraps(spawn)
    def spawn_noted(process: BaseProcess) -> None:
        if any(run.retries for run in around()):
            setattr(process, _STARTED_BY_A_RUN, True)  # the child gets a copy of this object
        spawn(process)

    @wraps(submit)
    def submit_noted(pool: Any, fn: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        if type(pool).__module__ == "concurrent.futures.interpreter":  # it pickles its work
            return submit(pool, fn, *args, **kwargs)
        return submit(pool, handed_over(partial(fn, *args, **kwargs)))

    threading.Thread.start = start_noted  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_noted  # type: ignore[method-assign]
    BaseProcess.start = spawn_noted  # type: ignore[method-assign,assignment]
    for kind in (FlowRunContext, TaskRunContext):
        kind.__enter__, kind.__exit__ = _enter, _exit  # type: ignore[method-assign,assignment]


_take_notes()

# A flow may import its catalog only once it is running.
_early_threads = WeakSet(threading.enumerate())
_early_contexts: WeakValueDictionary[int, _Context] = WeakValueDictionary()
if "prefect.flow_engine" in sys.modules:
    _early_contexts.update(
        (id(each), each)
        for each in gc.get_referrers(FlowRunContext)
        if type(each) is FlowRunContext
    )
