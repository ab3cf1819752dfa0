"""Two tools in place of a large catalog: one finds a tool, the other runs it."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

from mcp_actions.files import Json
from mcp_actions.listings.records import Tool

NAME_WEIGHT = 3  # a word in a tool's name says more than one in its description

SEARCH = Tool(
    {
        "name": "search_tools",
        "description": "Find the tools that you may use, by what they do. Gives the best matches "
        "with their names and input schemas. Run one with execute_tool.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {
                    "type": "string",
                    "maxLength": 1000,
                    "description": 'A few words, such as "create issue". Empty matches every tool.',
                },
                "limit": {"type": "integer", "minimum": 1, "maximum": 100, "default": 10},
            },
            "additionalProperties": False,
        },
        "annotations": {"readOnlyHint": True},
    }
)
EXECUTE = Tool(
    {
        "name": "execute_tool",
        "description": "Run a tool by name. Its own rule applies, as if it were called directly.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "name": {"type": "string", "description": "As listed, such as slack__search."},
                "arguments": {"type": "object", "description": "What its input schema asks for."},
            },
            "required": ["name"],
            "additionalProperties": False,
        },
    }
)


def find(tools: Sequence[Json], query: str = "", limit: int = 10) -> Json:
    """The tools that share most with `query`. Rare words count for more than common ones."""
    texts = [(_words(tool["name"]), _words(Tool(tool).description)) for tool in tools]
    wanted = _words(query)
    scores = [0.0 if wanted else 1.0] * len(tools)
    for word in wanted:
        hits = [NAME_WEIGHT * (word in name) + (word in about) for name, about in texts]
        rarity = math.log(1 + len(tools) / max(1, sum(map(bool, hits))))
        scores = [score + hit * rarity for score, hit in zip(scores, hits, strict=True)]
    # Among equals, the shorter name has less in it that was not asked for.
    found = sorted(
        (index for index, score in enumerate(scores) if score),
        key=lambda index: (-scores[index], len(texts[index][0])),
    )
    return {"tools": [tools[index] for index in found[: int(limit)]], "matches": len(found)}


@lru_cache(maxsize=20_000)
def _words(text: str) -> frozenset[str]:
    """Splits snake_case and camelCase alike, and lets "issues" find "issue"."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text).casefold()
    return frozenset(word.removesuffix("s") or word for word in re.findall(r"[^\W_]+", spaced))
