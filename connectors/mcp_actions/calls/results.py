"""Reading a `tools/call` result, however sloppy."""

import json
from typing import Any

from mcp_actions.files import Json


def objects_in(value: Any) -> list[Json]:
    """What should be a list of objects, without whatever else it is or holds."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def content_of(raw: Json) -> list[Json]:
    return objects_in(raw.get("content"))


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
