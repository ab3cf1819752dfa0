"""Following a `$ref` that is a JSON pointer into its own schema."""

from typing import Any
from urllib.parse import unquote

from mcp_actions.files import Json


def steps_of(reference: str) -> list[str] | None:
    """None for an anchor or an address."""
    if reference not in ("", "#") and not reference.startswith("#/"):
        return None
    steps = unquote(reference).split("/")[1:]
    return [step.replace("~1", "/").replace("~0", "~") for step in steps]


def walk(root: Json, steps: list[str]) -> Any:
    """None if there is nothing there."""
    target: Any = root
    try:
        for step in steps:
            target = target[int(step)] if isinstance(target, list) else target[step]
    except (LookupError, TypeError, ValueError):
        return None
    return target
