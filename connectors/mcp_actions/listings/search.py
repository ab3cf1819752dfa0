"""Finding tools by a few words."""

import re
import weakref
from bisect import bisect_left
from collections.abc import Mapping
from typing import ClassVar

from mcp_actions.listings.records import Listing

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_MOST_WORDS = 16  # of a query
_WHOLE_NAME, _IN_NAME, _IN_SERVER, _IN_TEXT = 100.0, 8.0, 4.0, 1.0


def rank(query: str, listings: Mapping[str, Listing]) -> list[tuple[str, str]]:
    """The server and name of each tool that fits, best first; for an empty query, of all tools.

    A tool that has more of the words always comes before one that has fewer. A word may be the
    beginning of one in the tool's name, title, description or parameters, or in the server's name.
    Pass the same `Listing` objects each time: each is indexed once.
    """
    words = list(dict.fromkeys(_words(query)))[:_MOST_WORDS]
    if not query.strip():
        return [(server, tool) for server in sorted(listings) for tool in listings[server].tools]
    ranked = []
    for server, listing in listings.items():
        index, server_words = _Index.of(listing), _words(server)
        scores: dict[str, list[float]] = {}
        for word in words:
            named = any(own.startswith(word) for own in server_words)
            found = dict.fromkeys(listing.tools, _IN_SERVER) if named else {}
            for tool, score in index.find(word):
                found[tool] = max(score, found.get(tool, 0))
            for tool, score in found.items():
                scores.setdefault(tool, []).append(score)
        for tool, each in scores.items():
            whole = index.names[tool] == [word for word in words if word not in server_words]
            ranked.append((-len(each), -sum(each) - whole * _WHOLE_NAME, len(tool), server, tool))
    return [(server, tool) for *_, server, tool in sorted(ranked)]


class _Index:
    _by_listing: ClassVar[dict[int, "_Index"]] = {}

    @classmethod
    def of(cls, listing: Listing) -> "_Index":
        if (index := cls._by_listing.get(id(listing))) is None:
            index = cls._by_listing[id(listing)] = cls(listing)
            weakref.finalize(listing, cls._by_listing.pop, id(listing), None)
        return index

    def __init__(self, listing: Listing) -> None:
        self.names = {name: _words(name) for name in listing.tools}
        self._tools_by_word: dict[str, dict[str, float]] = {}
        for name, tool in listing.tools.items():
            properties = tool.input_schema.get("properties")
            parameters = " ".join(properties) if isinstance(properties, dict) else ""
            text = f"{tool.raw.get('title') or ''} {tool.description} {parameters}"
            for words, score in ((_words(text), _IN_TEXT), (self.names[name], _IN_NAME)):
                for word in words:
                    self._tools_by_word.setdefault(word, {})[name] = score
        self._sorted = sorted(self._tools_by_word)

    def find(self, word: str) -> list[tuple[str, float]]:
        start, end = (bisect_left(self._sorted, bound) for bound in (word, f"{word}\U0010ffff"))
        return [
            (tool, score if known == word else score / 2)
            for known in self._sorted[start:end]
            for tool, score in self._tools_by_word[known].items()
        ]


def _words(text: str) -> list[str]:
    """In lower case and without a plural's ending, so that "issues" finds `getIssue`."""
    words = (word.casefold() for word in _WORD.findall(text))
    return [word.removesuffix("s") if len(word) > 3 else word for word in words]
