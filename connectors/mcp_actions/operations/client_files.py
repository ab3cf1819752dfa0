"""Reading the settings files of other MCP clients: JSON, JSON with comments, and TOML."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any, Literal

from mcp_actions import limits
from mcp_actions.errors import InvalidSettings, NotFound
from mcp_actions.files import Json

Client = Literal["claude", "claude-desktop", "codex", "cursor", "gemini", "opencode", "vscode"]


def read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limits.SETTINGS_FILE_BYTES + 1)
    except OSError as error:
        raise NotFound(f"Cannot read {path}: {error.strerror}.") from error
    _check_size(len(data), str(path))
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidSettings(f"{path}: line {line} is not UTF-8. Save it as UTF-8.") from None


def settings_in(path: Path) -> Json:
    """What a client's file says; nothing if there is no such file."""
    return parse(read(path), str(path)) if path.is_file() else {}


def parse(text: str, source: str) -> Json:
    """The settings in `text`. An error names the line, and quotes nothing that may be a token."""
    _check_size(len(text), source)
    text = text.removeprefix("\ufeff")
    try:
        # A JSON document opens with a brace or a comment, and a TOML one cannot.
        settings = _json(text, source) if text.lstrip()[:1] in ("{", "/") else tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InvalidSettings(f"{source} is neither a JSON object nor TOML: {error}.") from None
    except RecursionError:
        raise InvalidSettings(f"{source} is nested too deeply.") from None
    if not isinstance(settings, dict):
        raise InvalidSettings(f"{source} must hold a JSON object.")
    return settings


def table(settings: Any, *keys: str) -> Json:
    """The table under these keys; an empty one if there is none."""
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings if isinstance(settings, dict) else {}


def _json(text: str, source: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}: {error.msg}"
    except ValueError:
        raise InvalidSettings(f"{source} holds a number that is too long.") from None
    if len(text) > limits.COMMENTED_JSON_BYTES:
        raise InvalidSettings(
            f"{source} is not plain JSON ({problem}). Comments and trailing commas are read up "
            f"to the limit of {limits.COMMENTED_JSON_BYTES // 1024} KiB."
        )
    import json5

    try:
        return json5.loads(text)
    except ValueError as error:
        problem = re.sub(r"^<string>:(\d+)", r"line \1:", str(error))
        raise InvalidSettings(f"{source} is not valid JSON: {problem}.") from None


def _check_size(size: int, source: str) -> None:
    if size > limits.SETTINGS_FILE_BYTES:
        most = limits.SETTINGS_FILE_BYTES // limits.MIB
        raise InvalidSettings(f"{source} is over the limit of {most} MiB.")
