"""JSON at orjson's speed that never changes a value.

orjson rounds integers beyond 64 bits, and refuses lone surrogates and NaN. Real servers send all
three, so those texts go through the standard library instead.
"""

import json
import math
from typing import Any

import orjson

_DIGIT, _BOUNDARY, _OTHER = b"0 x"
_SHAPES = bytes(
    _DIGIT if byte in b"0123456789" else _BOUNDARY if byte in b":,[- \t\r\n" else _OTHER
    for byte in range(256)
)
_LONG_DIGITS = b"0" * 19  # the shortest integers that overflow 64 bits
_LONG_INTEGER = b" " + _LONG_DIGITS


class _NonFinite(float):
    """orjson writes a plain NaN as null. It refuses a subclass, which keeps the value."""


def _read_float(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _NonFinite(number)


def decode(data: bytes | bytearray) -> Any:
    """Raises ValueError if `data` is not JSON."""
    shapes = data.translate(_SHAPES)
    if _LONG_INTEGER not in shapes and not shapes.startswith(_LONG_DIGITS):
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            pass
    try:
        return json.loads(data.decode(), parse_float=_read_float, parse_constant=_NonFinite)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def encode(value: Any) -> bytes:
    """One line of JSON. Whatever `decode` gave comes back with the same values."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()
