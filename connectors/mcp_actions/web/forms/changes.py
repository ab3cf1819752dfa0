"""Saving a form that may have been open while somebody else edited the same thing."""

import json

from mcp_actions.errors import InvalidSettings
from mcp_actions.files import Json


def between(old: Json, new: Json) -> Json:
    """The JSON merge patch from `old` to `new`, which names nothing that is the same in both."""
    patch: Json = {key: None for key in old if key not in new}
    for key, value in new.items():
        before = old.get(key)
        if value != before:
            both_tables = isinstance(value, dict) and isinstance(before, dict)
            patch[key] = between(old[key], value) if both_tables else value
    return patch


def refuse_overwriting(ours: Json, seen: Json, now: Json, within: str = "") -> None:
    """Raise if the patch `ours` would undo something that changed from `seen` to `now`.

    The change that it reports goes into `seen`, so a form that carries `seen` is told only once.
    """
    for key, wanted in ours.items():
        before, theirs = seen.get(key), now.get(key)
        if isinstance(wanted, dict) and isinstance(before, dict) and isinstance(theirs, dict):
            refuse_overwriting(wanted, before, theirs, f"{within}{key}.")
        elif theirs not in (before, wanted):
            seen[key] = theirs
            change = f"removed {key}" if theirs is None else f"set {key} to {json.dumps(theirs)}"
            raise InvalidSettings(
                f"While this form was open, another edit {change}. Nothing was saved. "
                "Save again to keep yours.",
                field=within + key,
            )
