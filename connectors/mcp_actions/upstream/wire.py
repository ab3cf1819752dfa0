"""Fast JSON that never changes a value.

pydantic's parser keeps integers of any size, where orjson's rounds them, and orjson writes the
quickest. Both refuse lone surrogates, NaN and deep nesting. Real servers send all three, so those
texts go through the standard library instead.
"""

import gc
import json
import math
from typing import Any

import orjson
from pydantic_core import from_json

from mcp_actions import limits
from mcp_actions.listings.scrubbing import nested_too_deeply

_TOO_DEEP = f"it is nested past the limit of {limits.MESSAGE_DEPTH} levels"


class _NonFinite(float):
    """orjson writes a plain NaN as null. It refuses a subclass, which keeps the value."""


def decode(data: bytes | bytearray) -> Any:
    """Raises ValueError if `data` is not JSON, or is too deep to be passed on."""
    try:
        value = from_json(data, allow_inf_nan=False, cache_strings="keys")  # to 200 levels
    except ValueError:
        return _decode_slowly(data)
    return _decode_slowly(data) if _overflowed(value) else value


def encode(value: Any) -> bytes:
    """One line of JSON. Whatever `decode` gave comes back with the same values."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()


def _overflowed(value: Any) -> bool:
    """Whether a number such as 1e999 was read as infinity."""
    level = [value]
    while level:
        for item in level:
            if type(item) is float and math.isinf(item):
                return True
        level = gc.get_referents(*level)  # the items of all its lists and dicts, in one call
    return False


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
