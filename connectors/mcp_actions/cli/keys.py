"""`key export|rotate`."""

from mcp_actions.caller import PERSON
from mcp_actions.cli.console import note, say, workspace
from mcp_actions.cli.options import subcommands

app = subcommands("key", "Export or rotate the key that encrypts secrets and sign-ins.")


@app.command
def export() -> None:
    """Print the key, and nothing else, to set as MCP_ACTIONS_KEY on a worker.

    ```
    export MCP_ACTIONS_KEY=$(mcp-actions key export)
    ```
    """
    from mcp_actions.operations import keys

    say(keys.export(workspace(), PERSON))


@app.command
def rotate() -> None:
    """Make a new key, and encrypt everything in the database anew.

    If the old key came from MCP_ACTIONS_KEY, the new one is printed.
    """
    from mcp_actions.operations import keys

    ws = workspace()
    rotation = keys.rotate(ws, PERSON)
    note(
        f"Key {rotation.fingerprint} replaces {rotation.old_fingerprint} and is kept in "
        f"{rotation.kept_in}. Values encrypted anew: {rotation.values}. "
        "Earlier backups still need the old key."
    )
    if rotation.from_environment:
        note("Set MCP_ACTIONS_KEY to the new key, here and on every worker:")
        say(keys.export(ws, PERSON))
    else:
        note("Give other machines the new key from `mcp-actions key export`.")
