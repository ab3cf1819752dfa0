"""A program's settings, freed from what only the other client needed or took for granted."""

import os
import re
import sys
from pathlib import Path

from mcp_actions.credentials.shapes import hide, spans
from mcp_actions.operations.importing.drafts import Draft
from mcp_actions.operations.importing.variables import NAME
from mcp_actions.registry.references import escape

_BRIDGE = re.compile(r"mcp-remote(@[\w.^~-]+)?")
_RUNNERS = ("npx", "npx.cmd", "bunx", "-y", "--yes")
_TRANSPORTS = {"http-only": "streamable", "sse-only": "sse"}


def adapt(draft: Draft) -> None:
    settings = draft.settings
    words = [settings["command"], *settings["args"]]
    shell = [word.lower().removesuffix(".exe") for word in words[:2]]
    if sys.platform != "win32" and shell == ["cmd", "/c"] and words[2:]:
        settings["command"], *settings["args"] = words = words[2:]
        draft.note("`cmd /c`, which only Windows needs, was left out. Check any Windows path.")
    if not _unwrap_bridge(draft, words):
        _place(draft, words)


def _unwrap_bridge(draft: Draft, words: list[str]) -> bool:
    """Connect to the address behind `mcp-remote`, provided that all its options are understood."""
    rest = [word for word in words if Path(word).name not in (*_RUNNERS, "--allow-http")]
    if len(rest) < 2 or len(rest) % 2 or not _BRIDGE.fullmatch(rest[0]):
        return False
    env: dict[str, str] = draft.settings["env"]
    used = set()

    def fill(found: re.Match[str]) -> str:  # the bridge fills these in by itself
        used.add(found[1])
        return env.get(found[1], f"${{{found[1]}}}")

    headers, transport = {}, "auto"
    for option, value in zip(rest[2::2], rest[3::2], strict=True):
        if option == "--header" and ":" in value:
            name, _, text = value.partition(":")
            headers[name.strip()] = re.sub(rf"\$?\$\{{({NAME})\}}", fill, text).strip()
        elif option == "--transport":
            transport = _TRANSPORTS.get(value, "auto")
        else:
            return False
    # A token that only its variable's name gives away would be saved in clear as a header.
    tokens = [value for name, value in env.items() if spans(value, name)]
    shown = " ".join(hide(value, name) for name, value in headers.items())
    if env.keys() - used or any(token in shown for token in tokens):
        return False
    for key in ("command", "args", "env", "cwd"):
        draft.settings.pop(key, None)
    draft.settings |= {"url": rest[1], "headers": headers, "transport": transport}
    draft.note("It is reached directly, without mcp-remote.")
    return True


def _place(draft: Draft, words: list[str]) -> None:
    """Other clients start a program in their project, and we in the workspace."""
    cwd, folder = draft.settings.get("cwd"), draft.folder
    if cwd is None:
        if not any(_is_relative(word, folder) for word in words):
            return
    elif re.match(r"[/\\~]|\$\{|[A-Za-z]:", cwd):
        return
    if folder is None:
        draft.note("Its relative paths now start at the workspace. Change that with `edit --cwd`.")
    else:
        draft.settings["cwd"] = os.path.normpath(Path(escape(str(folder)), cwd or "."))


def _is_relative(word: str, folder: Path | None) -> bool:
    if re.match(r"\.\.?([/\\]|$)|\$\{CLAUDE_PROJECT_DIR", word):
        return True
    return bool(folder and word and not Path(word).is_absolute() and os.path.lexists(folder / word))
