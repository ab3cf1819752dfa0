"""Times as a person types and reads them."""

import re
import time
from datetime import datetime

from mcp_actions.cli.console import UsageError

_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}


def local_time(moment: float | None) -> str:
    return "never" if moment is None else f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}"


def parse_since(text: str) -> float:
    if age := re.fullmatch(r"([0-9]{1,9})([smhdw])", text):
        return time.time() - int(age[1]) * _SECONDS[age[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(
            "--since takes an age such as 15m, 2h or 7d, or a time such as 2027-01-31T09:00."
        ) from None
