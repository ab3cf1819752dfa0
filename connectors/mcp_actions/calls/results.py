"""Reading a `tools/call` result, however sloppy."""

import json
from typing import Any

from mcp_actions.files import Json


def content_of(raw: Json) -> list[Json]:
    content = raw.get("content")
    return [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []


def text_of(raw: Json) -> str:
    """The text parts, one after another on their own lines."""
    texts = (part.get("text") for part in content_of(raw) if part.get("type") == "text")
    return "\n".join(text for text in texts if isinstance(text, str))


def data_of(raw: Json) -> Any:
    """The structured content, else the text parsed as JSON, else `None`."""
    if (structured := raw.get("structuredContent")) is not None:
        return structured
    try:
        # Not orjson, which would round an integer of more than 64 bits.
        return json.loads(text_of(raw))
    except (ValueError, RecursionError):
        return None
