"""Wildcards in tool names: `*` is any run of characters, `?` any one, all else itself."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches(pattern: str, name: str) -> bool:
    # A tool may have brackets in its name, so they never start a character class.
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def matches_any(patterns: Iterable[str], name: str) -> bool:
    return any(matches(pattern, name) for pattern in patterns)


def remainders(pattern: str, prefix: str) -> list[str]:
    """The patterns that a name must match one of, for `prefix` + that name to match `pattern`."""
    rests = [pattern]
    for character in prefix:
        running_on = [rest for rest in rests if rest.startswith("*")]
        after_stars = (rest.lstrip("*") for rest in rests)
        moved = [rest[1:] for rest in after_stars if rest[:1] in (character, "?")]
        rests = list(dict.fromkeys(running_on + moved))
    return [rest for rest in rests if rest]
