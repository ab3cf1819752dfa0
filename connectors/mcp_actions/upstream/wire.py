"""JSON at orjson's speed that never changes a value.

orjson rounds integers beyond 64 bits, and refuses lone surrogates and NaN. Real servers send all
three, so those texts go through the standard library instead.
"""

import json
import math
from contextlib import suppress
from typing import Any

import orjson

from mcp_actions import limits
from mcp_actions.listings.scrubbing import nested_too_deeply

_DIGIT, _BOUNDARY, _OTHER = b"0 x"
_SHAPES = bytes(
    _DIGIT if byte in b"0123456789" else _BOUNDARY if byte in b":,[- \t\r\n" else _OTHER
    for byte in range(256)
)
_LONG_DIGITS = b"0" * 19  # the shortest integers that overflow 64 bits
_LONG_INTEGER = b" " + _LONG_DIGITS
_LARGE = 8 * limits.MIB  # mostly one long text, which is quicker to walk than to copy
_TOO_DEEP = f"it is nested past the limit of {limits.MESSAGE_DEPTH} levels"


class _NonFinite(float):
    """orjson writes a plain NaN as null. It refuses a subclass, which keeps the value."""


def _read_float(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _NonFinite(number)


def decode(data: bytes | bytearray) -> Any:
    """Raises ValueError if `data` is not JSON, or is too deep to be passed on."""
    value = _parse(data)
    if len(data) < _LARGE:
        with suppress(orjson.JSONEncodeError):
            orjson.dumps(value)  # it stops at 255 levels, and is far quicker than a walk
            return value
    if nested_too_deeply(value, limits.MESSAGE_DEPTH):
        raise ValueError(_TOO_DEEP)
    return value


def _parse(data: bytes | bytearray) -> Any:
    shapes = data.translate(_SHAPES)
    if _LONG_INTEGER not in shapes and not shapes.startswith(_LONG_DIGITS):
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            pass
    try:
        return json.loads(data.decode(), parse_float=_read_float, parse_constant=_NonFinite)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def encode(value: Any) -> bytes:
    """One line of JSON. Whatever `decode` gave comes back with the same values."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()
