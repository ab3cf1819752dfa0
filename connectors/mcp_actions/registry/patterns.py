"""Wildcards in tool names: `*` is any run of characters, `?` any one, all else itself."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches(pattern: str, name: str) -> bool:
    # A tool may have brackets in its name, so they never start a character class.
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def matches_any(patterns: Iterable[str], name: str) -> bool:
    return any(matches(pattern, name) for pattern in patterns)
