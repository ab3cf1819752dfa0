"""`init` and `use`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from mcp_actions.caller import PERSON
from mcp_actions.cli.console import chosen_workspace, fail, note, say
from mcp_actions.operations import workspaces

Folder = Parameter(name="DIR")


def init(folder: Annotated[Path | None, Folder] = None, /, *, source: str | None = None) -> int:
    """Make a workspace: a registry with a demo server, its catalog, a flow, a test and deployments.

    No file is overwritten. Your first workspace becomes your default.

    ```
    mcp-actions init automations
    ```

    Parameters
    ----------
    folder
        Where to make it. The default is the current folder.
    source
        The wheel, checkout or `git+` URL from which the workspace installs this package. The
        default is where this copy came from.
    """
    made = workspaces.init(PERSON, folder or chosen_workspace() or Path(), source=source)
    say(f"Workspace: {made.root}{' (your default)' if made.is_default else ''}")
    for verb, names in (("created", made.created), ("kept   ", made.kept)):
        for name in names:
            say(f"  {verb} {name}")
    if "pyproject.toml" in made.kept and made.created:
        note(f'\nYour own pyproject.toml needs the dependency "{made.requirement}".')
    if not made.is_default:
        note(f"\nAgents still get your default. To change it: mcp-actions use {_word(made.root)}")
    if made.problem:
        fail(f"{made.problem}\nThe example has no actions until `mcp-actions sync` works there.")
        return 1
    if made.example:
        enter = "" if made.root == Path.cwd() else f"  cd {_word(made.root)}\n"
        say(f"\nNext:\n{enter}  uv run python -m flows.quickstart\n  uv run pytest")
    return 0


def use(folder: Annotated[Path, Folder], /) -> None:
    """Choose your default workspace: the one for agents, and for commands run outside any.

    Parameters
    ----------
    folder
        A folder with `connectors/registry.toml`.
    """
    say(f"Your default workspace is {workspaces.use(PERSON, folder)}.")
    if os.environ.get("MCP_ACTIONS_WORKSPACE"):
        note("MCP_ACTIONS_WORKSPACE is set, and comes before the default.")


def _word(folder: Path) -> str:
    here = Path.cwd()
    return shlex.quote(str(folder.relative_to(here) if folder.is_relative_to(here) else folder))
