"""What an action returns."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib import import_module
from typing import Any, ClassVar, Generic, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_core import CoreSchema, SchemaSerializer, core_schema
from typing_extensions import TypeVar

from mcp_actions.calls.results import content_of, data_of, text_of
from mcp_actions.credentials import echoes
from mcp_actions.errors import UnexpectedResult
from mcp_actions.files import Json

T = TypeVar("T", default=Any)
M = TypeVar("M")


class Result(Generic[T]):
    """A tool's answer. Nothing is parsed until it is asked for.

    Not a dataclass or a collection, so Prefect does not walk a large one. Without a `__dict__`,
    which Prefect would copy to its database when a result is a subflow's parameter.
    """

    __slots__ = (
        "__weakref__",
        "_data",
        "_declared_by",
        "_returns",
        "_server",
        "_source",
        "_text",
        "_wrapped",
        "raw",
        "replayed",
    )
    _data: T
    _text: str

    def __init__(
        self,
        raw: Json,
        returns: Any = None,
        *,
        declared_by: tuple[str, str] | None = None,
        wrapped: bool = False,
        replayed: bool = False,
        server: str = "",
        source: str = "The tool",
    ) -> None:
        self.raw = raw
        """The result as the server sent it."""
        self.replayed = replayed
        """An earlier attempt of this run made the call, and this is its answer."""
        self._returns = returns
        self._declared_by = declared_by  # the catalog module and the tool
        self._wrapped = wrapped
        self._server = server
        self._source = source

    @property
    def content(self) -> list[Json]:
        """Every part of the answer: text, images, audio and resources."""
        return content_of(self.raw)

    @property
    def text(self) -> str:
        """The text parts, joined by line ends."""
        if not hasattr(self, "_text"):
            self._text = text_of(self.raw)
        return self._text

    @property
    def data(self) -> T:
        """The declared or learned type; else structured content, text as JSON, or `None`."""
        if not hasattr(self, "_data"):
            self._data = self._typed()
        return self._data

    def parse(self, model: type[M]) -> M:
        """The answer's data as a pydantic model, or any other type that pydantic can validate."""
        return self._build(model, data_of(self.raw), strict=None)

    def _typed(self) -> T:
        returns = self._look_up_type() if self._returns is ... else self._returns
        if returns is None:
            return cast(T, data_of(self.raw))
        # Strictly, or "007" would become 7. But to JSON Schema, 7.0 is an integer.
        with suppress(UnexpectedResult):
            return cast(T, self._build(returns, data_of(self.raw), strict=True))
        return cast(T, self._build(returns, _with_integers(data_of(self.raw)), strict=True))

    def _build(self, model: type[M], data: Any, *, strict: bool | None) -> M:
        if self._wrapped and isinstance(data, dict) and "result" in data:
            data = data["result"]
        try:
            adapter = _adapter(model)  # type: ignore[arg-type]
            with _no_collection():
                return cast(M, adapter.validate_python(data, strict=strict))
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            place = ".".join(map(str, first["loc"]))
            problem = "it holds no data" if data is None else f"{place or 'data'}: {first['msg']}"
            raise UnexpectedResult(
                f"{self._source} gave an answer that does not fit the expected type ({problem}). "
                "The answer itself is in `.text` and `.raw`."
            ) from None

    def _look_up_type(self) -> Any:
        module, tool = self._declared_by or ("", "")
        try:
            return import_module(module).ACTIONS[tool].declaration.returns
        except (ImportError, KeyError):
            raise UnexpectedResult(
                f"The type of {self._source}'s data is in {module}, which is missing here or no "
                "longer has that tool. Use `.parse(...)`, `.text` or `.raw`."
            ) from None

    def _stored(self) -> Json:
        """Plain JSON, which names the type instead of holding it, and so loads anywhere."""
        return {
            "raw": echoes.removed(self._server, self.raw),  # Prefect stores it in clear
            "declared_by": self._declared_by if self._returns is not None else None,
            "wrapped": self._wrapped,
            "replayed": self.replayed,
            "source": self._source,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._stored(),)

    # These two are how Prefect's JSON serializer writes and reads an object.
    __pydantic_serializer__: ClassVar[SchemaSerializer] = SchemaSerializer(
        core_schema.any_schema(
            serialization=core_schema.plain_serializer_function_ser_schema(_stored)
        )
    )

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: object, _handler: object) -> CoreSchema:
        return core_schema.no_info_before_validator_function(
            lambda value: _restored(value) if _is_stored(value) else value,
            core_schema.is_instance_schema(cls),
            serialization=core_schema.plain_serializer_function_ser_schema(cls._stored),
        )

    def __repr__(self) -> str:
        # No content: Prefect and debuggers show this, and an answer may be large or private.
        return f"<Result of {self._source}{', replayed' if self.replayed else ''}>"


@contextmanager
def _no_collection() -> Iterator[None]:
    """Thousands of new models set off full collections, of 100 ms and more with Prefect loaded."""
    if pausing := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if pausing:
            gc.enable()


def _with_integers(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _with_integers(inner) for key, inner in data.items()}
    if isinstance(data, list):
        return [_with_integers(inner) for inner in data]
    return int(data) if isinstance(data, float) and data.is_integer() else data


def _is_stored(value: object) -> bool:
    return isinstance(value, dict) and "declared_by" in value


def _restored(stored: Json) -> Result[Any]:
    """Its type is `...` for now: to be looked up when `.data` is first used."""
    return Result(returns=... if stored["declared_by"] else None, **stored)


@lru_cache(maxsize=1024)
def _adapter(model: Any) -> TypeAdapter[Any]:
    return TypeAdapter(model)
