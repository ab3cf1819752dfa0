"""What an action returns."""

from functools import cached_property, lru_cache
from typing import Any, Generic, cast

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypeVar

from mcp_actions.calls.results import content_of, data_of, text_of
from mcp_actions.errors import UnexpectedResult
from mcp_actions.files import Json

T = TypeVar("T", default=Any)
M = TypeVar("M")


class Result(Generic[T]):
    """A tool's answer. Nothing is parsed until it is asked for.

    Not a dataclass or a collection, so Prefect does not walk a large one.
    """

    def __init__(
        self,
        raw: Json,
        returns: Any = None,
        *,
        wrapped: bool = False,
        replayed: bool = False,
        source: str = "The tool",
    ) -> None:
        self.raw = raw
        """The result as the server sent it."""
        self.replayed = replayed
        """An earlier attempt of this run made the call, and this is its answer."""
        self._returns = returns
        self._wrapped = wrapped
        self._source = source

    @property
    def content(self) -> list[Json]:
        """Every part of the answer: text, images, audio and resources."""
        return content_of(self.raw)

    @cached_property
    def text(self) -> str:
        """The text parts, joined by line ends."""
        return text_of(self.raw)

    @cached_property
    def data(self) -> T:
        """The declared or learned type; else structured content, text as JSON, or `None`."""
        return cast(T, data_of(self.raw) if self._returns is None else self.parse(self._returns))

    def parse(self, model: type[M]) -> M:
        """The answer's data as a pydantic model, or any other type that pydantic can validate."""
        data = data_of(self.raw)
        if self._wrapped and isinstance(data, dict) and "result" in data:
            data = data["result"]
        try:
            return cast(M, _adapter(model).validate_python(data))  # type: ignore[arg-type]
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            place = ".".join(map(str, first["loc"]))
            problem = "it holds no data" if data is None else f"{place or 'data'}: {first['msg']}"
            raise UnexpectedResult(
                f"{self._source} gave an answer that does not fit the expected type ({problem}). "
                "The answer itself is in `.text` and `.raw`."
            ) from None

    def __repr__(self) -> str:
        # No content: Prefect and debuggers show this, and an answer may be large or private.
        return f"<Result of {self._source}{', replayed' if self.replayed else ''}>"


@lru_cache(maxsize=1024)
def _adapter(model: Any) -> TypeAdapter[Any]:
    return TypeAdapter(model)
