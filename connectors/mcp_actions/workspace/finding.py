"""Which workspace a command means."""

import os
from pathlib import Path

from mcp_actions.errors import NotFound
from mcp_actions.files import write_atomically
from mcp_actions.home import ensure_home, home
from mcp_actions.registry.file import LOCATION

_DEFAULT_FILE = "default-workspace"


def find_root(chosen: Path | None = None, *, search: bool = True) -> Path:
    """`chosen`, else `MCP_ACTIONS_WORKSPACE`, else the nearest one upward, else the default.

    Agents pass `search=False`, so that a cloned repository cannot bring them servers.
    """
    if chosen:
        return _checked(chosen, "")
    if named := os.environ.get("MCP_ACTIONS_WORKSPACE"):
        return _checked(Path(named), " (MCP_ACTIONS_WORKSPACE)")
    if search and (folder := enclosing_root()):
        return folder
    if default := default_root():
        return _checked(default, " (your default)")
    places = f"no {LOCATION} in this folder or above" if search else "agents never use this folder"
    raise NotFound(
        f"No workspace: {places}, MCP_ACTIONS_WORKSPACE is not set, and you have no default. "
        "Make one with `mcp-actions init DIR`, or choose one with `mcp-actions use DIR`."
    )


def enclosing_root() -> Path | None:
    """The nearest workspace, from the current folder upward."""
    try:
        here = Path.cwd()
    except FileNotFoundError:
        raise NotFound("The current folder no longer exists. Go to another with `cd`.") from None
    return next((each for each in (here, *here.parents) if (each / LOCATION).is_file()), None)


def default_root() -> Path | None:
    try:
        return Path(os.fsdecode((home() / _DEFAULT_FILE).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None


def set_default_root(folder: Path) -> Path:
    root = _checked(folder, "")
    write_atomically(ensure_home() / _DEFAULT_FILE, os.fsencode(root))
    return root


def _checked(folder: Path, origin: str) -> Path:
    # Path's own methods raise RuntimeError for an unknown ~user, and for a loop of links.
    root = Path(os.path.realpath(os.path.expanduser(folder)))  # noqa: PTH111
    if not (root / LOCATION).is_file():
        raise NotFound(
            f"{root}{origin} is not a workspace: it has no {LOCATION}. "
            "Make one with `mcp-actions init DIR`, or choose another with `mcp-actions use DIR`."
        )
    return root
