"""`project`."""

from pathlib import Path

from mcp_actions.caller import PERSON
from mcp_actions.cli.console import note, say, show_json, table, workspace
from mcp_actions.cli.options import AsJson, subcommands
from mcp_actions.operations import projects

app = subcommands("project", "Name a folder that has its own rules.")


@app.command(name="add")
def add_project(name: str, path: Path, /) -> None:
    """Add a project. An agent launched inside its folder belongs to it.

    ```
    mcp-actions project add shop ~/code/shop
    ```
    """
    folder = path if str(path).startswith("~") else path.absolute()
    say(f"Project {name} is {projects.add(workspace(), PERSON, name, folder).folder}.")


@app.command(name="list")
def list_projects(*, json: AsJson = False) -> None:
    """List the projects."""
    found = projects.list_projects(workspace(), PERSON)
    if json:
        show_json(found)
    elif found:
        table(["name", "path", "mode"], [(p.name, p.path, p.mode or "not set") for p in found])
    else:
        note("No projects yet. Add one with `mcp-actions project add NAME PATH`.")


@app.command(name="remove")
def remove_project(name: str, /) -> None:
    """Remove a project that no server names, and its policy. Its folder is not touched."""
    projects.remove(workspace(), PERSON, name)
    say(f"Removed project {name}.")
