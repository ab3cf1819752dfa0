"""Fast JSON that never changes a value.

msgspec reads integers of any size, where orjson rounds them, and orjson writes the quickest. Both
refuse lone surrogates and NaN. Real servers send those, so such texts go through the standard
library instead.
"""

import gc
import json
import math
from typing import Any

import msgspec
import orjson

from mcp_actions import limits
from mcp_actions.listings.scrubbing import nested_too_deeply

_TOO_DEEP = f"it is nested past the limit of {limits.MESSAGE_DEPTH} levels"


class _NonFinite(float):
    """orjson writes a plain NaN as null. It refuses a subclass, which keeps the value."""


def decode(data: bytes | bytearray) -> Any:
    """Raises ValueError if `data` is not JSON, or is too deep to be passed on."""
    try:
        value = msgspec.json.decode(data)
    except (ValueError, RecursionError):
        return _decode_slowly(data)
    level = [value]
    for _ in range(limits.MESSAGE_DEPTH):
        if not (level := gc.get_referents(*level)):  # all that these lists and dicts hold
            return value
    return _decode_slowly(data)


def encode(value: Any) -> bytes:
    """One line of JSON. Whatever `decode` gave comes back with the same values."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()


def _decode_slowly(data: bytes | bytearray) -> Any:
    try:
        value = json.loads(data.decode(), parse_float=_read_float, parse_constant=_NonFinite)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if nested_too_deeply(value, limits.MESSAGE_DEPTH):
        raise ValueError(_TOO_DEEP)
    return value


def _read_float(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _NonFinite(number)
