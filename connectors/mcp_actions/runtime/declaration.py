"""A generated function: a tool's signature, and how its parameters become wire arguments."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any, Final, Generic

from prefect.utilities.annotations import BaseAnnotation
from typing_extensions import TypeVar

from mcp_actions.calls.arguments import refusal
from mcp_actions.errors import InvalidArguments, did_you_mean
from mcp_actions.files import Json

T = TypeVar("T", default=Any)

EXTRA = "extra_arguments"


class Unset(Enum):
    """An omitted argument, which differs from `None`. An enum survives copying and pickling."""

    UNSET = "UNSET"

    def __repr__(self) -> str:
        return "UNSET"

    __str__ = __repr__


UNSET: Final = Unset.UNSET


class Request(Generic[T]):
    """Arguments under their wire names, and the type of the answer's `.data`.

    `wrapped` says that the server puts that data under a lone `result` key.
    """

    __slots__ = ("arguments", "returns", "wrapped")

    def __init__(
        self, arguments: Mapping[str, Any], returns: Any = None, *, wrapped: bool = False
    ) -> None:
        self.arguments: Json = {name: v for name, v in arguments.items() if v is not UNSET}
        self.returns = returns
        self.wrapped = wrapped


@dataclass(frozen=True)
class Declaration:
    """Holds nothing live, so that an action can travel to another process."""

    root: Path
    server: str
    tool: str
    function: Callable[..., Request[Any]]

    @cached_property
    def signature(self) -> inspect.Signature:
        declared = inspect.signature(self.function).parameters.values()
        extra = inspect.Parameter(EXTRA, inspect.Parameter.KEYWORD_ONLY, default=UNSET)
        return inspect.Signature([*declared, extra])

    @cached_property
    def wire_names(self) -> dict[str, str]:
        """By Python name."""
        names = {name: name for name in self.signature.parameters if name != EXTRA}
        return {name: wire for wire, name in self.function(**names).arguments.items()}

    @property
    def returns(self) -> Any:
        """The type of `.data`, or None."""
        return self.function(**dict.fromkeys(self._required)).returns

    @cached_property
    def _required(self) -> frozenset[str]:
        parameters = self.signature.parameters
        return frozenset(name for name, p in parameters.items() if p.default is p.empty)

    def check_names(self, arguments: Mapping[str, Any], positional: tuple[Any, ...] = ()) -> None:
        """Refuse what Python would, in words that say what to write instead."""
        if positional:
            raise self.refuse("arguments are given by keyword.")
        for name in arguments:
            if name not in self.signature.parameters:
                python_names = {wire: python for python, wire in self.wire_names.items()}
                hint = did_you_mean(python_names.get(name, str(name)), self.wire_names)
                hint = hint or f" To send one that the schema does not list, use `{EXTRA}`."
                raise self.refuse(f'there is no parameter "{name}".{hint}')
        if missing := self._required - arguments.keys():
            raise self.refuse(f"missing {', '.join(sorted(missing))}.")

    def request(self, arguments: Mapping[str, Any]) -> Request[Any]:
        self.check_names(arguments)
        # Only Prefect's task engine takes these wrappers off, and not every call goes through it.
        listed = {
            n: v.unwrap() if isinstance(v, BaseAnnotation) else v for n, v in arguments.items()
        }
        extra = listed.pop(EXTRA, UNSET)
        request = self.function(**listed)
        if extra is not UNSET:
            if not isinstance(extra, Mapping):
                raise self.refuse(f"`{EXTRA}` must be a dict.")
            if twice := request.arguments.keys() & extra.keys():
                raise self.refuse(f"{', '.join(sorted(twice))} is also given in `{EXTRA}`.")
            request.arguments.update(extra)
        return request

    def refuse(self, complaint: str) -> InvalidArguments:
        return refusal(self.server, self.tool, complaint)
