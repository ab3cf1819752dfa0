"""Editing TOML text so that the lines above a table's header stay with that table.

tomlkit files them at the end of the table before. A key added there would land below them, and
removing that table would take them along.
"""

import re
import tomllib
from collections.abc import Callable, MutableMapping, Sequence
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

# Blank lines, then any comments, then a header.
_INTRODUCED = re.compile(r"(?<=[^\n]\n)((?:[ \t]*\n)++(?:[ \t]*#.*\n)*+)([ \t]*\[.*)")
_TAG = " #\ufdd0"  # a noncharacter, so in nobody's comment
_TAGGED = re.compile(rf"^\n*+(.*?){_TAG}(\d+)$", re.MULTILINE)


def edited(text: str, change: Callable[[MutableMapping[str, Any]], object]) -> str:
    introductions: list[str] = []

    def tag(found: re.Match[str]) -> str:
        introductions.append(found[1])
        return f"{found[2]}{_TAG}{len(introductions) - 1}"

    tagged = _INTRODUCED.sub(tag, text)
    if not _says_the_same(tagged, text):  # what looked like a header was inside a string
        tagged = text
    document = tomlkit.parse(tagged)
    change(document)
    return _TAGGED.sub(
        lambda found: introductions[int(found[2])] + found[1], tomlkit.dumps(document)
    )


def new_table(document: Any, path: Sequence[str]) -> Any:
    """`[servers.x]` gets a header of its own; what lies within it is written inline."""
    # A header cannot stand inside braces, and would capture the dotted keys that follow it.
    headless = any(
        key and key.key == path[0] and (key.is_dotted() or isinstance(item, InlineTable))
        for key, item in document.body
    )
    return tomlkit.inline_table() if headless or len(path) > 2 else tomlkit.table()


def _says_the_same(one: str, other: str) -> bool:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(one) == tomllib.loads(other)
    return False
