"""Reading the settings files of other MCP clients: JSON, JSON with comments, and TOML."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any, Literal

from mcp_actions.errors import InvalidSettings, NotFound
from mcp_actions.files import Json
from mcp_actions.registry.text import ENOUGH_TO_REFUSE, check_size, decoded, loaded

Client = Literal["claude", "claude-desktop", "codex", "cursor", "gemini", "opencode", "vscode"]

# Not a JSON5 library: that language reads "C:\Users" as "C:Users", where the clients refuse it.
_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?\*/)|/\*.*", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])", re.DOTALL)


def read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return decoded(file.read(ENOUGH_TO_REFUSE), str(path))
    except OSError as error:
        raise NotFound(f"Cannot read {path}: {error.strerror}.") from error


def settings_in(path: Path) -> Json:
    """What a client's file says; nothing if there is no such file."""
    return parse(read(path), str(path)) if path.is_file() else {}


def parse(text: str, source: str) -> Json:
    """The settings in `text`. An error names the line, and quotes nothing that may be a token."""
    check_size(len(text), source)
    text = text.removeprefix("\ufeff")
    if text.lstrip()[:1] not in ("{", "/"):  # as a JSON document opens, and a TOML one cannot
        return loaded(tomllib.loads, text, source, "is neither a JSON object nor TOML")
    plain = _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, text))
    settings = loaded(json.loads, plain, source, "is not valid JSON")
    if not isinstance(settings, dict):
        raise InvalidSettings(f"{source} must hold a JSON object.")
    return settings


def table(settings: Any, *keys: str) -> Json:
    """The table under these keys; an empty one if there is none."""
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings if isinstance(settings, dict) else {}


def _blank(found: re.Match[str]) -> str:
    """A space for what the first group caught. Its line breaks stay, for the errors' sake."""
    return " " + "\n" * found[1].count("\n") if found[1] else found[0]
