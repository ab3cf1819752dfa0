"""The syntax of `${...}` references. `credentials.references` gives them values."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, cast

Source = Literal["env", "secret", "prefect"]

STORED_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
_PIECE = re.compile(
    rf"""
      \$\$\{{ (?P<escaped>)
    | \$\{{ (?P<source>secret|prefect) : (?P<stored>{STORED_NAME}) \}}
    | \$\{{ (?P<variable>[A-Za-z_][A-Za-z0-9_]*) (?: :- (?P<fallback>[^{{}}]*) )? \}}
    | \$\{{ (?P<broken>)
    """,
    re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class Reference:
    source: Source
    name: str
    fallback: str | None = None

    def __str__(self) -> str:
        """As written, without the fallback, which may be a secret."""
        return f"${{{self.name}}}" if self.source == "env" else f"${{{self.source}:{self.name}}}"


def substitute(text: str, value_of: Callable[[Reference], str]) -> str:
    """Fill in each reference. Values are never searched for further references."""

    def replace(piece: re.Match[str]) -> str:
        if piece["escaped"] is not None:
            return "${"
        if piece["broken"] is not None:
            raise ValueError(
                "has a reference that cannot be read. Write ${NAME}, ${NAME:-fallback}, "
                "${secret:NAME} or ${prefect:BLOCK}, or $${ for a literal ${."
            )
        if piece["source"]:
            return value_of(Reference(cast(Source, piece["source"]), piece["stored"]))
        return value_of(Reference("env", piece["variable"], piece["fallback"]))

    return _PIECE.sub(replace, text)


def find(text: str) -> list[Reference]:
    """The references in `text`, in order. Raises `ValueError` for a malformed one."""
    found: list[Reference] = []

    def collect(reference: Reference) -> str:
        found.append(reference)
        return ""

    substitute(text, collect)
    return found


def escape(text: str) -> str:
    """Spell `text` so that filling it in gives it back unchanged."""
    return text.replace("${", "$${")
