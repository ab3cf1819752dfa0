"""One line of `doctor`'s report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "problem"]
    subject: str
    text: str
    fix: str = ""
    """Empty where all is well, or where `text` ends with what to do."""
