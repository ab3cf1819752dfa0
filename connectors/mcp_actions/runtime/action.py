"""One MCP tool as a Prefect task."""

import asyncio
import warnings
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any, Generic, Self, Unpack, cast

from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State
from prefect.context import FlowRunContext
from prefect.tasks import Task, TaskOptions
from typing_extensions import TypeVar

from mcp_actions import loop
from mcp_actions.errors import (
    BatchError,
    Blocked,
    InvalidArguments,
    OutcomeUnknown,
    SignInRequired,
)
from mcp_actions.runtime import stragglers, task_functions
from mcp_actions.runtime.batch import Batch
from mcp_actions.runtime.declaration import Declaration
from mcp_actions.runtime.enclosing import raise_if_cancelled, sync_client
from mcp_actions.runtime.errand import Errand
from mcp_actions.runtime.parameters import check_mapping, for_later, unwalked
from mcp_actions.runtime.result import Result
from mcp_actions.runtime.workspaces import workspace_at

T = TypeVar("T", default=Any)

_CALL_OPTIONS = ("wait_for", "return_state", "deferred")
_FINAL = (InvalidArguments, OutcomeUnknown, SignInRequired, Blocked)


class Action(Task[..., Result[T]], Generic[T]):
    """Each catalog module declares exact signatures for the methods that take `**kwargs` here."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.__name__ = declaration.function.__name__
        self.__doc__ = declaration.function.__doc__

    def __getattr__(self, name: str) -> Any:
        # A catalog has hundreds of tools and a flow uses few, so the Task is built on first use.
        if not name.startswith("__") and "declaration" in vars(self) and "fn" not in vars(self):
            self._become(_task_for(self.declaration), keep=vars(self))
        return object.__getattribute__(self, name)

    @property
    def argument_names(self) -> dict[str, str]:
        """The wire name of each Python parameter."""
        return dict(self.declaration.wire_names)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arguments, options = self._split(args, kwargs)
        _warn_on_a_loop(self.name)
        if _outside_a_flow(options):
            calling = Errand(self.declaration).call_once(arguments, self.timeout_seconds)
            return loop.run(calling, check=raise_if_cancelled)
        call = task_functions.blocking(self.declaration, self.fn)
        with sync_client():
            return _run(self._twin(call), arguments, options)

    def submit(self, *args: Any, **kwargs: Any) -> Any:
        arguments, options = for_later(*self._split(args, kwargs))
        self._require_a_flow("submit", options)
        task = self._for_a_runner(arguments, options)
        with sync_client():
            return stragglers.tracked(lambda: Task.submit(task, **unwalked(arguments), **options))

    def map(self, *args: Any, **kwargs: Any) -> Any:
        arguments, options = for_later(*self._split(args, kwargs))
        self._require_a_flow("map", options)
        check_mapping(self.declaration, arguments)
        task = self._for_a_runner(arguments, options)
        if not options.get("deferred"):  # there Prefect would map over the annotation itself
            arguments = unwalked(arguments)
        with sync_client():
            return stragglers.tracked(lambda: Task.map(task, **arguments, **options))

    async def aio(self, *args: Any, **kwargs: Any) -> Any:
        """The same call for async flows, which leaves their event loop free."""
        arguments, options = self._split(args, kwargs)
        if _outside_a_flow(options):
            calling = Errand(self.declaration).call_once(arguments, self.timeout_seconds)
            return await loop.wait(calling)
        call = task_functions.awaiting(self.declaration)
        return await _run(self._twin(call, isasync=True), arguments, options)

    def batch(
        self, items: Iterable[Mapping[str, Any]], *, concurrency: int = 16
    ) -> list[Result[T]]:
        """One call per dict of arguments, all in one task run. The results keep the order.

        Every item is checked before any is sent. If some fail, `BatchError` carries every result
        and failure, and a retry sends only what is missing.
        """
        run = self._batch_task(task_functions.run_batch, isasync=False)
        with sync_client():
            return cast(Batch, run(Batch(self.declaration, items, concurrency))).results

    async def aio_batch(
        self, items: Iterable[Mapping[str, Any]], *, concurrency: int = 16
    ) -> list[Result[T]]:
        """`batch` for async flows."""
        run = self._batch_task(task_functions.await_batch, isasync=True)
        return cast(Batch, await run(Batch(self.declaration, items, concurrency))).results

    def with_options(self, **options: Unpack[TaskOptions]) -> Self:  # type: ignore[override]
        changed = copy(self)
        changed._become(Task.with_options(self, **options), keep={})  # type: ignore[misc,arg-type]
        return changed

    def _become(self, task: Task[..., Any], keep: Mapping[str, Any]) -> None:
        # All actions share one function body, which Prefect's cache keys would take for one task.
        title = f"{self.declaration.server}.{self.declaration.tool}"
        vars(self).update({**vars(task), "task_key": title, "source_code": title, **keep})

    def _twin(self, fn: Callable[..., Any], **changes: Any) -> Task[..., Any]:
        """A plain task with this one's options and another function."""
        self.fn  # noqa: B018 - builds the task
        twin: Task[..., Any] = object.__new__(Task)
        vars(twin).update(vars(self), fn=fn, **changes)
        return twin

    def _for_a_runner(
        self, arguments: Mapping[str, Any], options: Mapping[str, Any]
    ) -> Task[..., Any]:
        if options.get("deferred") or _reads_parameters(self):
            return self
        return self._twin(task_functions.blocking(self.declaration, self.fn, arguments))

    def _batch_task(self, fn: Callable[[Batch], Any], *, isasync: bool) -> Callable[[Batch], Any]:
        self._get_ready()
        if _outside_a_flow({}):
            return fn
        # A name template or cache key is about one call's arguments, which a batch does not have.
        # Nothing would read it back, and a failure to store it would roll a transaction back.
        return self._twin(
            fn,
            isasync=isasync,
            name=f"{self.name}.batch",
            task_run_name=None,
            cache_policy=NO_CACHE,
            persist_result=False,
        )

    def _split(
        self, args: tuple[Any, ...], arguments: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        options = {name: arguments.pop(name) for name in _CALL_OPTIONS if name in arguments}
        self.declaration.check_names(arguments, args)
        self._get_ready()
        return arguments, options

    def _get_ready(self) -> None:
        """What may take long, done before the task run and its deadline start."""
        workspace_at(self.declaration.root)
        stragglers.wait_for_earlier()

    def _require_a_flow(self, method: str, options: Mapping[str, Any]) -> None:
        if FlowRunContext.get() is None and not options.get("deferred"):
            raise self.declaration.refuse(
                f"`.{method}` works only inside a flow. Outside one, call the action or `.batch`."
            )


def _task_for(declaration: Declaration) -> Task[..., Any]:
    return Task(
        task_functions.plain(declaration),
        name=f"{declaration.server}.{declaration.function.__name__}",
        cache_policy=NO_CACHE,  # or result persistence would swallow the second of two equal calls
        retries=0,  # the call path retries what is safe; a default meant for all tasks must not
        retry_condition_fn=_worth_retrying,
    )


def _run(task: Task[..., Any], arguments: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    # Late, as in Prefect itself: they would add 40 ms to importing a catalog.
    from prefect.task_engine import run_task
    from prefect.utilities.visualization import get_task_viz_tracker

    if options or _reads_parameters(task) or get_task_viz_tracker():
        return task(**unwalked(arguments), **options)
    # Calling the task would add every omitted parameter, for Prefect to walk twice.
    return run_task(task, parameters=unwalked(arguments))


def _reads_parameters(task: Task[..., Any]) -> bool:
    """A name template or a cache key may need the omitted ones too."""
    return bool(task.task_run_name or task.result_storage_key) or task.cache_policy != NO_CACHE


def _worth_retrying(task: Any, _run: object, state: State[Any]) -> bool:
    """Applies when `retries` is set through `with_options`."""
    error = state.data
    if isinstance(error, BatchError):
        return not all(isinstance(failure, _FINAL) for failure in error.failures.values())
    if isinstance(error, TimeoutError):  # Prefect's own, so the call may be under way
        declaration: Declaration = task.declaration
        return not workspace_at(declaration.root).calls.is_write(
            declaration.server, declaration.tool
        )
    return not isinstance(error, _FINAL)


def _outside_a_flow(options: Mapping[str, Any]) -> bool:
    """There the call is simply made: the task engine would start a Prefect server."""
    return FlowRunContext.get() is None and not any(options.values())


def _warn_on_a_loop(name: str) -> None:
    if asyncio._get_running_loop():
        warnings.warn(
            f"{name}(...) blocks the event loop. Use `await {name}.aio(...)`.", stacklevel=3
        )
