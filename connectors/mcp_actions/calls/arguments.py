"""Checking arguments against a tool's schema before anything is sent."""

import asyncio
import gc
import json
import marshal
import math
import re
import weakref
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import jsonschema_rs
import orjson

from mcp_actions import limits
from mcp_actions.calls import capped, misfits, weights
from mcp_actions.calls.misfits import spell
from mcp_actions.errors import InvalidArguments, did_you_mean
from mcp_actions.files import Json
from mcp_actions.listings.records import Tool
from mcp_actions.listings.schemas import Reader, TooComplex

# The work up to which the worst case takes a tenth of a second or two.
_QUICK_TO_PASS = 30_000_000
_QUICK_TO_EXPLAIN = 50_000

# How Python holds a byte that it could not decode. JSON can carry an emoji that was cut in half.
_UNDECODED = re.compile(r"[\udc80-\udcff]")
_is_float = float.__instancecheck__

_Finding = str | Future[str | None] | None
"""A complaint, the helper process's promise of an answer, or no complaint."""


class _Encoded(NamedTuple):
    text: bytes
    values: int
    """No fewer than it holds, at all levels."""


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
        self._schema = json.dumps(tool.input_schema).encode()
        self._weight = weights.weight(tool.input_schema)
        self._validator: jsonschema_rs.Validator | None = None
        if math.isfinite(self._weight):
            linear = jsonschema_rs.RegexOptions(size_limit=weights.PATTERN_BYTES)
            self._validator = misfits.compiled(tool.input_schema, linear)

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
        self._obey(server, self._find(arguments, allow_unlisted, typos_only))

    async def acheck(
        self,
        server: str,
        arguments: Json,
        *,
        allow_unlisted: bool = False,
        typos_only: bool = False,
    ) -> None:
        """`check`, which lets the loop go on while a slow schema is applied."""
        finding = self._find(arguments, allow_unlisted, typos_only)
        if isinstance(finding, Future):
            with suppress(capped.Unfinished):
                await asyncio.wrap_future(finding)
        self._obey(server, finding)

    def accepts(self, name: str, value: Any) -> bool:
        """Whether the schema has nothing against `value` as the argument `name`."""
        try:
            encoded = _encoded({name: value})
        except ValueError:
            return False
        finding = self._ask(misfits.in_values, {name: value}, encoded)
        try:
            return not (finding.result() if isinstance(finding, Future) else finding)
        except capped.Unfinished as error:
            raise InvalidArguments(f"{self._tool}: {error} Nothing was sent.") from None

    def _find(self, arguments: Json, allow_unlisted: bool, typos_only: bool) -> _Finding:
        try:
            encoded = _encoded(arguments)
        except ValueError as error:
            return str(error)
        complaint = None
        if not allow_unlisted and not self._listed.issuperset(arguments):
            complaint = self._unlisted(arguments, typos_only)
        return complaint or self._ask(misfits.in_whole, arguments, encoded)

    def _obey(self, server: str, finding: _Finding) -> None:
        try:
            complaint = finding.result() if isinstance(finding, Future) else finding
        except capped.Unfinished as error:
            complaint = str(error)
        if complaint:
            raise refusal(server, self._tool, complaint)

    def _unlisted(self, arguments: Json, typos_only: bool) -> str | None:
        for name in () if self._open else arguments:
            if name not in self._listed:
                hint = did_you_mean(name, self._listed - arguments.keys())
                if hint or not typos_only:
                    return f'there is no parameter "{name[:100]}".{hint}'
        return None

    def _ask(self, question: misfits.Question, arguments: Json, encoded: _Encoded) -> _Finding:
        """Here if that is sure to be quick, else under caps."""
        if self._validator:
            work = weights.work(self._weight, len(encoded.text), encoded.values)
            if work <= _QUICK_TO_EXPLAIN:
                return question(self._validator, arguments)
            with suppress(ValueError):
                if work <= _QUICK_TO_PASS and self._validator.is_valid(arguments):
                    return None
        return capped.ask(question, self._schema, encoded.text)


def refusal(server: str, tool: str, complaint: str) -> InvalidArguments:
    return InvalidArguments(
        f"{server}.{tool}: {complaint} Nothing was sent.", server=server, tool=tool
    )


def not_json(value: Any) -> str | None:
    """Why `value` would not arrive as it is, if it would not."""
    try:
        _encoded(value)
    except ValueError as error:
        return str(error)
    return None


def _encoded(value: Any) -> _Encoded:
    """`value` as JSON, or `ValueError`. The usual value meets no loop that runs in Python."""
    with suppress(TypeError, ValueError):
        marshal.dumps(value)  # refuses all that orjson would convert, or be crashed by
        text = orjson.dumps(value)  # refuses cycles, bytes, sets, and keys that are not text
        level, values = [value], 0
        for _ in range(limits.ARGUMENT_DEPTH + 1):
            values += len(level)
            may_hide_nan = len(level) < 1000 or b"null" in text  # whichever is quicker to tell
            if may_hide_nan and not all(map(math.isfinite, filter(_is_float, level))):
                break
            if not (level := gc.get_referents(*level)):  # all that these lists and dicts hold
                return _Encoded(text, values)
    if complaint := _find_not_json(value, []):
        raise ValueError(complaint)
    try:
        text = json.dumps(value).encode()
    except ValueError:
        raise ValueError("an integer has too many digits to be written.") from None
    return _Encoded(text, len(text))


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and not _UNDECODED.search(value)


def _find_not_json(value: Any, path: list[str | int]) -> str | None:
    if len(path) > limits.ARGUMENT_DEPTH:
        return f"{path[0]} is nested past the limit of {limits.ARGUMENT_DEPTH} levels."
    if isinstance(value, dict) and not all(map(_is_text, value)):
        return f"{spell(path)} has a key that is not a string."
    if isinstance(value, dict | list | tuple):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if complaint := _find_not_json(inner, [*path, step]):
                return complaint
        return None
    if isinstance(value, float) and not math.isfinite(value):
        return f"{spell(path)} is {value}, which JSON cannot express."
    if isinstance(value, str) and not _is_text(value):
        return f"{spell(path)} holds a byte that is not UTF-8 text."
    if value is None or isinstance(value, str | int | float):
        return None
    return (
        f"{spell(path)} is of type {type(value).__name__}, which is not JSON. "
        "Convert it to text, numbers, lists and dicts."
    )
