"""The functions that an action's task runs execute."""

from collections.abc import Callable, Collection
from inspect import Signature
from typing import Any, TypeVar

from prefect.context import TaskRunContext
from prefect.results import ResultRecord, ResultRecordMetadata  # type: ignore[attr-defined]

from mcp_actions import loop
from mcp_actions.runtime.batch import Batch
from mcp_actions.runtime.declaration import Declaration
from mcp_actions.runtime.enclosing import raise_if_cancelled
from mcp_actions.runtime.errand import Errand
from mcp_actions.runtime.result import Result

F = TypeVar("F", bound=Callable[..., Any])


def plain(declaration: Declaration) -> Callable[..., Result[Any]]:
    """An action's `.fn`."""

    def call(**arguments: Any) -> Result[Any]:
        calling = Errand(declaration).call_once(arguments, _task_timeout(declaration))
        return loop.run(calling, check=raise_if_cancelled)

    return _posing_as(declaration, call)


def blocking(
    declaration: Declaration, fn: Callable[..., Result[Any]], only: Collection[str] | None = None
) -> Callable[..., Any]:
    """`only` hides the other parameters, which Prefect would fill in and then walk twice."""

    def call(**arguments: Any) -> Any:
        return _for_the_engine(fn(**arguments))

    return _posing_as(declaration, call, only)


def awaiting(declaration: Declaration) -> Callable[..., Any]:
    async def call(**arguments: Any) -> Any:
        calling = Errand(declaration).call_once(arguments, _task_timeout(declaration))
        return _for_the_engine(await loop.wait(calling))

    return _posing_as(declaration, call)


def run_batch(batch: Batch) -> Batch:
    return loop.run(batch.run(), check=raise_if_cancelled)


async def await_batch(batch: Batch) -> Batch:
    return await loop.wait(batch.run())


def _for_the_engine(result: Result[Any]) -> Any:
    """Given a bare result, Prefect spends a tenth of the task run on a path that it never uses."""
    context = TaskRunContext.get()
    if context is None or context.persist_result:
        return result
    metadata = ResultRecordMetadata(serializer=context.result_store.serializer)
    return ResultRecord(result=result, metadata=metadata)


def _posing_as(declaration: Declaration, call: F, only: Collection[str] | None = None) -> F:
    signature = declaration.signature
    if only is not None:
        signature = Signature([signature.parameters[name] for name in only])
    call.__signature__ = signature  # type: ignore[attr-defined]
    call.__name__ = call.__qualname__ = declaration.function.__name__
    call.__doc__ = declaration.function.__doc__
    return call


def _task_timeout(declaration: Declaration) -> float | None:
    """Just inside the task's `timeout_seconds`, so the error can say what became of the call."""
    context = TaskRunContext.get()
    if context is None or not context.task.timeout_seconds:
        return None
    ours = getattr(context.task, "declaration", None) is declaration
    seconds = context.task.timeout_seconds
    return seconds - min(0.1, seconds / 10) if ours else None
