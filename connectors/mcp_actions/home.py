"""The folder for one user's state, which never lies in a checkout."""

import os
from pathlib import Path

import platformdirs

from mcp_actions.errors import SetupError


def home() -> Path:
    """Where the home folder is, whether or not it exists yet."""
    chosen = os.environ.get("MCP_ACTIONS_HOME")
    if chosen:
        return Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111 - never raises
    return platformdirs.user_data_path("mcp-actions", appauthor=False)


def ensure_home(folder: Path | None = None) -> Path:
    """The home folder, created for its owner alone if it is missing."""
    folder = folder or home()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(
            f"Cannot create {folder}: {error.strerror}. Set MCP_ACTIONS_HOME to a writable folder."
        ) from error
    return folder
