"""What every command shares: its workspace, and a terminal that shows outside text as text."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcp_actions.errors import ActionError

if TYPE_CHECKING:
    from mcp_actions.workspace import Workspace

# Controls but tab and newline, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_chosen: Path | None = None


class UsageError(Exception):
    """The command line itself is wrong: exit status 2."""

    command: tuple[str, ...] = ()
    """Whose help to point to."""


def choose_workspace(folder: Path) -> None:
    global _chosen
    _chosen = folder


def chosen_workspace() -> Path | None:
    return _chosen


def open_workspace(*, search: bool = True) -> "Workspace":
    """This command's workspace. Without `search`, the folders above this one are not looked at."""
    from mcp_actions.credentials.references import RESOLVERS
    from mcp_actions.workspace import Workspace, find_root

    def secret_block(name: str) -> str:
        # Loads Prefect only for a server that needs it. The import replaces this resolver.
        import_module("mcp_actions.runtime.workspaces")
        return RESOLVERS["prefect"](name)

    RESOLVERS.setdefault("prefect", secret_block)
    return Workspace(find_root(_chosen, search=search))


def workspace(*, search: bool = True, mend: bool = True) -> "Workspace":
    """Open the workspace, and name it if it is not the one that this folder is in.

    Without `mend`, a change to the catalog that was cut short stays as it is.
    """
    from mcp_actions.listings.pinned_file import DRAFTS

    ws = open_workspace(search=search)
    _name_if_unexpected(ws.root)
    if mend and (ws.root / DRAFTS).exists():
        from mcp_actions.operations.catalog_files import finish_interrupted

        with suppress(ActionError):  # this may be the command that mends the cause
            if finish_interrupted(ws):
                note("Finished a change to the catalog that was cut short.")
    return ws


def _name_if_unexpected(root: Path) -> None:
    from mcp_actions.workspace import enclosing_root

    if _chosen or os.environ.get("MCP_ACTIONS_WORKSPACE"):
        return
    if (here := enclosing_root()) is None:
        note(f"Using your default workspace, {root}.")
    elif here != root:
        note(
            f"Agents get your default workspace, {root}, and not {here}. "
            "`mcp-actions use DIR` changes the default."
        )


def say(text: str = "") -> None:
    """Print data, on stdout."""
    print(_visible(text))


def note(text: str = "") -> None:
    """Print progress or advice, on stderr."""
    sys.stdout.flush()
    print(_visible(text), file=sys.stderr)


def fail(text: str) -> None:
    """Print an error on stderr, with secrets and whatever looks like a token masked."""
    from mcp_actions.credentials.masking import mask
    from mcp_actions.credentials.shapes import hide_in_message

    flush_or_drop()
    note(f"Error: {hide_in_message(mask(text))}")


def flush_or_drop() -> None:
    """Give up what stdout cannot take, or each later flush fails too, Python's last included."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def confirm(question: str) -> bool:
    """Ask the person at the terminal. With nobody there, the answer is no."""
    if not sys.stdin.isatty():
        return False
    print(_visible(f"{question} [y/N] "), end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def show_json(value: object) -> None:
    """Print records, lists and dicts as JSON."""
    text = json.dumps(value, default=_as_plain_data, indent=2, ensure_ascii=False)
    say(text)  # what `say` writes for an unsafe character is also its escape in JSON


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, one line a row and nothing cut off, so that `grep` works on it."""
    cells = [
        [_visible(" ".join(str("" if cell is None else cell).split())) for cell in row]
        for row in ([header.upper() for header in headers], *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def _as_plain_data(value: Any) -> object:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)


def _visible(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))
