"""What the catalog's stubs say their actions are. Only type checkers read this."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, ParamSpec, Protocol, TypeAlias, TypeVar
from uuid import UUID

from prefect.futures import PrefectFuture, PrefectFutureList
from prefect.utilities.annotations import allow_failure, opaque, quote, unmapped

from mcp_actions.runtime import Action, Result

_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)
_Item = TypeVar("_Item")
_Call = ParamSpec("_Call")
_Map = ParamSpec("_Map")

class _Future(Protocol[_T_co]):
    """`PrefectFuture`, but covariant: a future `str` must do for `str | None`."""

    @property
    def task_run_id(self) -> UUID: ...
    def result(self) -> _T_co: ...

_Annotated: TypeAlias = opaque | quote | allow_failure

Arg: TypeAlias = _T | _Future[_T] | _Annotated
Each: TypeAlias = Iterable[_T | _Future[_T]] | _Future[Iterable[_T]] | unmapped | _Annotated
EachOrOne: TypeAlias = Each[_T] | _T | _Future[_T]
Extra: TypeAlias = Mapping[str, Any] | unmapped
WaitFor: TypeAlias = object

class TypedAction(Action[_T], Generic[_Call, _Map, _Item, _T]):
    # No overloads for `return_state=True`: with one, checkers stop naming the wrong argument.
    def __call__(self, *args: _Call.args, **kwargs: _Call.kwargs) -> Result[_T]: ...  # type: ignore[override]
    def submit(self, *args: _Call.args, **kwargs: _Call.kwargs) -> PrefectFuture[Result[_T]]: ...  # type: ignore[override]
    def map(self, *args: _Map.args, **kwargs: _Map.kwargs) -> PrefectFutureList[Result[_T]]: ...  # type: ignore[override]
    async def aio(self, *args: _Call.args, **kwargs: _Call.kwargs) -> Result[_T]: ...
    def batch(self, items: Iterable[_Item], *, concurrency: int = ...) -> list[Result[_T]]: ...  # type: ignore[override]
    async def aio_batch(
        self,
        items: Iterable[_Item],  # type: ignore[override]
        *,
        concurrency: int = ...,
    ) -> list[Result[_T]]: ...

class Signature(Generic[_Map, _Item]):
    """Joins a tool's call signature to that of `.map`, whose return type is a `batch` item."""

    def __init__(self, mapped: Callable[_Map, _Item], /) -> None: ...
    def __call__(self, call: Callable[_Call, _T], /) -> TypedAction[_Call, _Map, _Item, _T]: ...
