"""Checking arguments against a tool's schema before anything is sent."""

import math
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar

import jsonschema_rs
import orjson

from mcp_actions import limits
from mcp_actions.calls import patterns
from mcp_actions.errors import InvalidArguments, did_you_mean
from mcp_actions.files import Json
from mcp_actions.listings.records import Tool
from mcp_actions.listings.schemas import Reader, TooComplex

_NO_CONVERSIONS = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME
_LONGEST_COMPLAINT = 400
# Under these, a value can be refused because it passed for fitting a pattern.
_CONDITIONAL = frozenset({"not", "oneOf", "anyOf", "then", "maxContains"})


class Checker:
    """One tool's input schema, compiled. A schema that cannot be compiled checks nothing."""

    _by_tool: ClassVar[dict[int, "Checker"]] = {}

    @classmethod
    def of(cls, tool: Tool) -> "Checker":
        """Compiled once, and kept for as long as `tool` lives."""
        if (checker := cls._by_tool.get(id(tool))) is None:
            checker = cls._by_tool[id(tool)] = cls(tool)
            weakref.finalize(tool, cls._by_tool.pop, id(tool), None)
        return checker

    def __init__(self, tool: Tool) -> None:
        self._tool = tool.name
        self._listed: set[str] = set()
        self._open = True
        with suppress(TooComplex):
            reader = Reader(tool.input_schema)
            self._listed = set(reader.parameters())
            self._open = any(
                part.get("additionalProperties", False) is not False or "patternProperties" in part
                for part in reader.whole().parts
            )
        self._validator: jsonschema_rs.Validator | None = None
        with suppress(ValueError, jsonschema_rs.ReferencingError, TooComplex):
            Reader(tool.input_schema).require_bounded_checks()
            self._validator = jsonschema_rs.validator_for(
                tool.input_schema,
                validate_formats=False,
                offline=True,
                mask="the value",  # it may be a secret
                pattern_options=jsonschema_rs.RegexOptions(),  # linear, for `patternProperties`
                keywords={"pattern": patterns.Pattern},
            )

    def check(
        self,
        server: str,
        arguments: Json,
        *,
        allow_unlisted: bool = False,
        typos_only: bool = False,
    ) -> None:
        """Raise `InvalidArguments` for the first thing that is wrong.

        `typos_only` lets an unlisted name pass unless it is close to a listed one.
        """
        complaint = not_json(arguments)
        if not complaint and not allow_unlisted and not self._listed.issuperset(arguments):
            complaint = self._unlisted(arguments, typos_only)
        if complaint := complaint or self._misfit(arguments):
            raise refusal(server, self._tool, complaint)

    def accepts(self, name: str, value: Any) -> bool:
        """Whether the schema has nothing against `value` as the argument `name`."""
        if not_json(value):
            return False
        patterns.start_allowance()
        errors = self._validator.iter_errors({name: value}) if self._validator else ()
        return not any(error.instance_path for error in errors)

    def _unlisted(self, arguments: Json, typos_only: bool) -> str | None:
        for name in () if self._open else arguments:
            if name not in self._listed:
                hint = did_you_mean(name, self._listed - arguments.keys())
                if hint or not typos_only:
                    return f'there is no parameter "{name[:100]}".{hint}'
        return None

    def _misfit(self, arguments: Json) -> str | None:
        complaint = None
        left = patterns.start_allowance()
        try:
            if self._validator:
                self._validator.validate(arguments)
        except jsonschema_rs.ValidationError as error:
            if not left.skipped or _CONDITIONAL.isdisjoint(error.evaluation_path):
                complaint = _explain(error)
        except ValueError as error:
            complaint = f"the arguments cannot be checked ({error})."
        if left.seconds <= 0:
            return f"the server's patterns took over {limits.REGEX_SECONDS} s, the limit."
        return complaint


def refusal(server: str, tool: str, complaint: str) -> InvalidArguments:
    return InvalidArguments(
        f"{server}.{tool}: {complaint} Nothing was sent.", server=server, tool=tool
    )


def not_json(value: Any) -> str | None:
    """Why `value` would not arrive as it is, if it would not."""
    with suppress(TypeError, ValueError):
        if orjson.loads(orjson.dumps(value, option=_NO_CONVERSIONS)) == value:
            return None
    return _find_not_json(value, [])


def _find_not_json(value: Any, path: list[str | int]) -> str | None:
    if len(path) > limits.ARGUMENT_DEPTH:
        return f"{path[0]} is nested past the limit of {limits.ARGUMENT_DEPTH} levels."
    if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
        return f"{_spell(path)} has a key that is not a string."
    if isinstance(value, dict | list | tuple):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if complaint := _find_not_json(inner, [*path, step]):
                return complaint
        return None
    if isinstance(value, float) and not math.isfinite(value):
        return f"{_spell(path)} is {value}, which JSON cannot express."
    if value is None or isinstance(value, str | int | float):
        return None
    return (
        f"{_spell(path)} is of type {type(value).__name__}, which is not JSON. "
        "Convert it to text, numbers, lists and dicts."
    )


def _explain(error: jsonschema_rs.ValidationError) -> str:
    kind, where = error.kind, _spell(error.instance_path)
    if isinstance(kind, jsonschema_rs.ValidationErrorKind.AnyOf):
        # `X | None` is the usual union, and what is wrong with X says more than "none fits".
        firsts = [branch[0] for branch in kind.context if branch]
        telling = [first for first in firsts if 'of type "null"' not in first.message]
        if len(telling) == 1:
            return _explain(telling[0])
    hint = ""
    if isinstance(kind, jsonschema_rs.ValidationErrorKind.Enum):
        hint = did_you_mean(str(error.instance), (o for o in kind.options if isinstance(o, str)))
    message = error.message[:_LONGEST_COMPLAINT]
    return f"{where}: {message}.{hint}" if error.instance_path else f"{message}.{hint}"


def _spell(path: Sequence[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in path)
    return "".join(steps).removeprefix(".") or "the arguments"
