"""A server's text as Python literals and docstrings, spelled as `ruff format` spells them."""

import re
import textwrap
from collections.abc import Iterable

WIDTH = 88
"""The formatters' default. Trailing commas keep the layout the same under any wider setting."""
INDENT = "    "

# Spelled out, because `str.isprintable` follows the Unicode version of the running Python.
_INVISIBLE = re.compile(
    "[\0-\x1f\x7f-\xa0\xad\u061c\u1680\u180e\u2000-\u200f\u2028-\u202f\u205f-\u206f\u3000"
    "\ud800-\udfff\ufeff\ufff9-\uffff\U000e0000-\U000e007f]"
)


def literal(value: object) -> str:
    """A string, an integer, a boolean or `None`, as source."""
    if not isinstance(value, str):
        return repr(value)
    quote = "'" if value.count('"') > value.count("'") else '"'
    return quote + _escaped(value).replace(quote, f"\\{quote}") + quote


def prose(text: str, indent: str = "", hanging: str = "") -> list[str]:
    """Text as the lines of a docstring: escaped, and wrapped to fit after `indent`.

    Every line but the first also gets `hanging`.
    """
    if not text.strip():
        return []
    first, *rest = re.split("\r\n|\n", text.strip().expandtabs(4))
    lines: list[str] = []
    for line in [first, *_dedented(rest)]:
        safe = re.sub('"{3,}', lambda quotes: '\\"' * len(quotes[0]), _escaped(line.rstrip()))
        lead = hanging if lines else ""
        room = WIDTH - len(indent) - (0 if lines else len('""" """'))
        if len(lead + safe) <= room:
            lines.append((lead + safe).rstrip())
            continue
        lines += textwrap.wrap(
            safe,
            room,
            initial_indent=lead,
            subsequent_indent=hanging + " " * min(len(safe) - len(safe.lstrip()), 16),
            break_long_words=False,
            break_on_hyphens=False,
        )
    return lines


def docstring(lines: list[str], indent: str) -> list[str]:
    """Lines from `prose`, between quotes."""
    if not lines:
        return []
    first = f" {lines[0]}" if lines[0].startswith('"') else lines[0]
    if len(lines) == 1:
        padding = " " if re.search(r'(?<!\\)(\\\\)*"$', first) else ""
        return [f'{indent}"""{first}{padding}"""']
    rest = _dedented(lines[1:])
    return [
        f'{indent}"""{first}',
        *(indent + line if line else "" for line in rest),
        f'{indent}"""',
    ]


def bracketed(opening: str, items: Iterable[str], closing: str, indent: str = "") -> list[str]:
    """One item a line, each with the trailing comma that makes formatters keep it so."""
    return [indent + opening, *(f"{indent}{INDENT}{item}," for item in items), indent + closing]


def fits(line: str) -> bool:
    """Whether a formatter leaves the line whole, even if all its accents were wide characters."""
    return 2 * len(line) - len(line.encode("ascii", "ignore")) <= WIDTH


def _dedented(lines: list[str]) -> list[str]:
    return textwrap.dedent("\n".join(lines)).split("\n") if lines else []


def _escaped(text: str) -> str:
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\\", "\\\\"))
