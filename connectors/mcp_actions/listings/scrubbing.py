"""What is taken out of a listing before it is kept: secrets, local paths, endless nesting."""

import math
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from mcp_actions import limits
from mcp_actions.credentials.masking import mask
from mcp_actions.files import Json
from mcp_actions.listings.records import Listing, Tool

TOO_DEEP = f"it is nested deeper than the limit of {limits.SCHEMA_DEPTH} levels"
"""The `$comment` of a schema that stands in for such a one."""

_CONTAINERS = (dict, list)
_STRUCTURAL = frozenset({"type", "required", "$ref"})  # they name kinds and keys, which stay
_CHECKED = frozenset({"enum", "const", "pattern"})


def storable(listing: Listing) -> Listing:
    """The listing without this process's secrets, and shallow enough to walk and to save."""
    return _scrubbed(listing, mask)


def pinnable(listing: Listing, root: Path) -> Listing:
    """The listing as it may go into git: storable, sorted, and the same on every machine.

    Resources are left out, because they are a server's data rather than its interface.
    """
    places = {str(root): "<workspace>"}
    if len(Path.home().parts) > 2:  # "/root" is too common a text to be taken for a folder
        places.setdefault(str(Path.home()), "~")
    local = re.compile(rf"(?<![\w.-])({'|'.join(map(re.escape, places))})(?![\w-])")

    def rewrite(text: str) -> str:
        return local.sub(lambda match: places[match[0]], mask(text))

    data = _scrubbed(replace(listing, resources=[]), rewrite).to_json()
    for part in ("tools", "resource_templates", "prompts"):
        data[part].sort(key=lambda entry: str(entry.get("name")))
    return Listing.from_json(data)


def _scrubbed(listing: Listing, rewrite: Callable[[str], str]) -> Listing:
    data = listing.to_json()
    data["tools"] = [_shallow_tool(tool) for tool in listing.tools.values()]
    for part in ("resources", "resource_templates", "prompts"):
        data[part] = [_shallow(entry) for entry in data[part]]
    for part in ("capabilities", "server_info"):
        data[part] = _shallow(data[part])

    scrubbed = _rewritten(data, cache(lambda text: rewrite(_well_formed(text))))
    for part in ("tools", "prompts"):  # these are asked for by name
        for old, new in zip(data[part], scrubbed[part], strict=True):
            new["name"] = _well_formed(old["name"])
    return Listing.from_json(scrubbed)


def _rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    """A copy with other text, and with numbers that come back from a file as they went in."""
    if isinstance(value, dict):
        kept = {}
        for key, item in value.items():
            keyword = not isinstance(item, dict)  # else it is a property that has such a name
            new = _rewritten(item, _well_formed if keyword and key in _STRUCTURAL else rewrite)
            # A rewritten check would refuse the true value, so it is dropped instead.
            if not (keyword and key in _CHECKED and new != item):
                kept[_well_formed(key)] = new
        return kept
    if isinstance(value, str):
        return rewrite(value)
    if isinstance(value, list):
        return [_rewritten(item, rewrite) for item in value]
    if value is None or abs(value) < 2**63:
        return value
    bounded = float(min(max(value, -sys.float_info.max), sys.float_info.max))
    return None if math.isnan(bounded) else bounded


def _well_formed(text: str) -> str:
    """JSON can spell half of a surrogate pair, as when a server cuts an emoji in two."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _shallow_tool(tool: Tool) -> Json:
    raw = _shallow(tool.raw)
    if "inputSchema" in tool.raw and "inputSchema" not in raw:
        properties = tool.input_schema.get("properties")
        raw["inputSchema"] = {
            "$comment": TOO_DEEP,
            "type": "object",
            "properties": {name: {} for name in properties} if isinstance(properties, dict) else {},
        }
    if "outputSchema" in tool.raw and "outputSchema" not in raw:
        raw["outputSchema"] = {"$comment": TOO_DEEP, "type": "object"}
    return raw


def _shallow(entry: Json) -> Json:
    return {key: value for key, value in entry.items() if not nested_too_deeply(value)}


def nested_too_deeply(value: Any, most: int = limits.SCHEMA_DEPTH) -> bool:
    level = [value] if isinstance(value, _CONTAINERS) else []
    while level and most:
        most -= 1
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, _CONTAINERS)
        ]
    return bool(level)
