"""`persona`."""

from mcp_actions.caller import PERSON
from mcp_actions.cli.console import note, say, show_json, table, workspace
from mcp_actions.cli.options import AsJson, Flag, Force, Repeated, split_lists, subcommands
from mcp_actions.operations import personas

app = subcommands("persona", "Name a set of tools for an agent.")


@app.command(name="add")
def add_persona(
    name: str, /, *, tools: Repeated, replace: Flag = False, force: Force = False
) -> None:
    """Add a persona: an agent that has it gets these tools at most.

    ```
    mcp-actions persona add backoffice --tools 'mcp__sentry__find_*,mcp__sentry__get_issue'
    ```

    Parameters
    ----------
    tools
        `mcp__<server>__<tool>` patterns, separated by commas.
    replace
        Change the tools of a persona that exists.
    """
    saved = personas.add(
        workspace(), PERSON, name, split_lists(tools), replace=replace, force=force
    )
    say(f"Persona {name} gets {', '.join(saved.tools) or 'no tool'}.")


@app.command(name="list")
def list_personas(*, json: AsJson = False) -> None:
    """List the personas."""
    found = personas.list_personas(workspace(), PERSON)
    if json:
        show_json(found)
    elif found:
        table(["name", "tools"], [(each.name, ", ".join(each.tools)) for each in found])
    else:
        note("No personas yet. Add one with `mcp-actions persona add NAME --tools LIST`.")


@app.command(name="remove")
def remove_persona(name: str, /) -> None:
    """Remove a persona that no server names. Tokens that have it stop working."""
    personas.remove(workspace(), PERSON, name)
    say(f"Removed persona {name}.")
