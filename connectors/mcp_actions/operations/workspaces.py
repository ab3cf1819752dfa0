"""Making a workspace, and choosing the default one."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import jinja2

from mcp_actions.caller import Caller
from mcp_actions.errors import InvalidSettings
from mcp_actions.files import write_atomically
from mcp_actions.operations import origin
from mcp_actions.registry.file import LOCATION
from mcp_actions.workspace import Workspace, default_root, set_default_root

DEMO = "tracker"
_EXAMPLE = ("flows/quickstart.py", "tests/test_quickstart.py")


@dataclass(frozen=True)
class Initialised:
    root: Path
    created: list[str]
    kept: list[str]
    """Files that were already there, and are as they were."""
    requirement: str
    is_default: bool
    example: bool
    """The registry has the demo server, on which the example flow runs."""
    problem: str | None
    """Why the demo server has no actions yet."""


def init(caller: Caller, folder: Path, *, source: str | None = None) -> Initialised:
    """Write each file of a new workspace that `folder` lacks. `source` replaces our own origin."""
    from mcp_actions.operations import catalog

    caller.require_admin()
    root = Path(os.path.realpath(folder))
    if root.is_file():
        raise InvalidSettings(f"{root} is a file. Name a folder, which need not exist yet.")
    ws = Workspace(root)
    requirement = origin.requirement(source)
    is_new = not os.path.lexists(root / LOCATION)
    example = is_new or (DEMO in ws.registry.servers and "demo" in ws.registry.server(DEMO).args)

    created, kept = [], []
    for name, text in _starter_files(root, requirement, example).items():
        if os.path.lexists(root / name):
            kept.append(name)
        else:
            write_atomically(root / name, text.encode())
            created.append(name)

    default = default_root()
    if default is None or not (default / LOCATION).exists():
        default = set_default_root(root)

    # A registry that we found is not started: it may have come with a clone.
    problem = None
    if is_new and any(root.glob("catalog/*")):
        problem = "catalog/ already has files, and was left alone."
    elif is_new:
        [synced] = catalog.sync(ws, caller, [DEMO])
        created += synced.written
        problem = synced.error
    elif example and ws.listings.pinned(DEMO) is None:  # as after an `init` that was cut short
        problem = f"{DEMO} was never synced."
    return Initialised(root, sorted(created), kept, requirement, default == root, example, problem)


def use(caller: Caller, folder: Path) -> Path:
    """Make a workspace the default: the one for agents, and for commands run outside any."""
    caller.require_admin()
    return set_default_root(folder)


def _starter_files(root: Path, requirement: str, example: bool) -> dict[str, str]:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mcp_actions.operations", "starter"),
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    # With a suffix, or a folder named "prefect" would stand in for that package.
    words = [word for word in re.findall("[a-z0-9]+", root.name.lower()) if word != "workspace"]
    project = "-".join([*(words or ["my"]), "workspace"])
    files = {
        name.removesuffix(".jinja"): templates.get_template(name).render(
            project=project, requirement=requirement, example=example
        )
        for name in templates.list_templates(["jinja"])
    }
    return {name: text for name, text in files.items() if example or name not in _EXAMPLE}
