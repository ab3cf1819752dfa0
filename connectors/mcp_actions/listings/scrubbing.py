"""What is taken out of a listing before it is kept: secrets, local paths, endless nesting."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcp_actions import limits
from mcp_actions.credentials.masking import mask
from mcp_actions.files import Json
from mcp_actions.listings.records import Listing, Tool

TOO_DEEP = f"it is nested deeper than the limit of {limits.SCHEMA_DEPTH} levels"
"""The `$comment` of a schema that stands in for such a one."""

_HUGE = 1e308
_STRUCTURAL = frozenset({"type", "required", "$ref"})
_CHECKED = frozenset({"enum", "const", "pattern"})


def storable(listing: Listing) -> Listing:
    """The listing without this process's secrets, and shallow enough to walk and to save."""
    data = listing.to_json()
    data["tools"] = [_shallow_tool(tool) for tool in listing.tools.values()]
    for part in ("resources", "resource_templates", "prompts"):
        data[part] = [_shallow(entry) for entry in data[part]]
    for part in ("capabilities", "server_info"):
        data[part] = _shallow(data[part])
    return _rewritten_listing(data, mask)


def pinnable(listing: Listing, root: Path) -> Listing:
    """The listing as it may go into git: storable, sorted, and the same on every machine.

    Resources are left out, because they are a server's data rather than its interface.
    """
    places = {str(root): "<workspace>"}
    if len(Path.home().parts) > 2:  # "/root" is too common a text to be taken for a folder
        places.setdefault(str(Path.home()), "~")
    local = re.compile(rf"(?<![\w.-])({'|'.join(map(re.escape, places))})(?![\w-])")

    data = storable(replace(listing, resources=[])).to_json()
    for part in ("tools", "resource_templates", "prompts"):
        data[part].sort(key=lambda entry: str(entry.get("name")))
    return _rewritten_listing(data, lambda text: local.sub(lambda match: places[match[0]], text))


def _rewritten_listing(data: Json, rewrite: Callable[[str], str]) -> Listing:
    rewritten = _rewritten(data, rewrite)
    for part in ("tools", "prompts"):  # these are asked for by name
        for old, new in zip(data[part], rewritten[part], strict=True):
            new["name"] = _well_formed(old["name"])
    return Listing.from_json(rewritten)


def _rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return rewrite(_well_formed(value))
    if isinstance(value, int) and abs(value) >= 2**63:
        return float(min(max(value, -_HUGE), _HUGE))  # as it would be read back anyway
    if isinstance(value, list):
        return [_rewritten(item, rewrite) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        keyword = not isinstance(item, dict)  # else it is a property that has such a name
        new = item if keyword and key in _STRUCTURAL else _rewritten(item, rewrite)
        # A rewritten check would refuse the true value, so it is dropped instead.
        if not (keyword and key in _CHECKED and new != item):
            kept[_well_formed(key)] = new
    return kept


def _well_formed(text: str) -> str:
    """JSON can spell half of a surrogate pair, as when a server cuts an emoji in two."""
    return text.encode(errors="replace").decode()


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
    level = [value]
    for _ in range(most):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return False
    return any(isinstance(item, dict | list) for item in level)
