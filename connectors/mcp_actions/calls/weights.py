"""An upper bound on the work of checking arguments against a schema.

It need not be tight: a check that is not known to be quick is made under caps, just as strictly.
"""

import math
import re
from typing import Any

from mcp_actions import limits
from mcp_actions.files import Json
from mcp_actions.listings import pointers

_HEAVIEST = 50_000
"""Up to this weight, compiling a schema is quick too."""

PATTERN_BYTES = 128 * 1024
"""The size of a compiled pattern that `_COSTLY` allows for."""

_COSTLY = 2_000
_COSTLY_KEYWORDS = {
    "pattern": str,
    "contentEncoding": str,
    "contentMediaType": str,
    "multipleOf": int | float,
    "uniqueItems": bool,
}
# What one of these costs depends on the rest of the schema, or on where it is reached from.
_UNBOUNDED_KEYWORDS = frozenset(
    {"$dynamicRef", "$recursiveRef", "unevaluatedItems", "unevaluatedProperties"}
)
_POINTER = re.compile(r"#(/[^/~%]+)+")
_SLOW_TO_COMPILE = re.compile(r"\\[pP]|\(\?[^:]|.{1000}", re.DOTALL)


class _Unbounded(Exception):
    pass


def weight(root: Json) -> float:
    """The size of a schema with its references written out. Infinite if that is not simple."""
    total = 0
    waiting: list[tuple[Any, int]] = [(root, 0)]
    try:
        while waiting:
            part, depth = waiting.pop()
            inner: list[Any] = []
            if isinstance(part, dict):
                total += _surcharge(part, is_root=part is root)
                inner = [*part, *part.values(), *_referred_to(part, root)]
            elif isinstance(part, list):
                inner = part
            elif isinstance(part, str):
                total += len(part) // 32
            total += len(inner)
            if total > _HEAVIEST or depth > limits.SCHEMA_DEPTH:  # as a cycle soon is
                raise _Unbounded
            waiting += [(each, depth + 1) for each in inner]
    except _Unbounded:
        return math.inf
    return total


def work(weight: float, size: int, values: int) -> float:
    """For arguments of `size` bytes. Only a costly keyword spends much on each byte of a text."""
    return weight * (size if weight >= _COSTLY else 2 * values + size // 32)


def _surcharge(part: Json, *, is_root: bool) -> int:
    """A table is taken for a schema wherever it stands, which can only add weight."""
    patterns = [part["pattern"]] if isinstance(part.get("pattern"), str) else []
    by_pattern = (
        part["patternProperties"] if isinstance(part.get("patternProperties"), dict) else {}
    )
    moves_base = not is_root and any(isinstance(part.get(key), str) for key in ("$id", "id"))
    if (
        moves_base
        or not _UNBOUNDED_KEYWORDS.isdisjoint(part)
        or any(map(_SLOW_TO_COMPILE.search, [*patterns, *by_pattern]))
    ):
        raise _Unbounded
    costly = sum(isinstance(part.get(key), kind) for key, kind in _COSTLY_KEYWORDS.items())
    return _COSTLY * (costly + len(by_pattern))


def _referred_to(part: Json, root: Json) -> list[Any]:
    reference = part.get("$ref")
    if not isinstance(reference, str):
        return []
    # Without escapes, so that the validator cannot read it in another way.
    steps = _POINTER.fullmatch(reference) and pointers.steps_of(reference)
    if not steps or (target := pointers.walk(root, steps)) is None:
        raise _Unbounded
    return [target]
