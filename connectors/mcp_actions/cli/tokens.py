"""`token create|list|revoke`."""

from dataclasses import asdict, replace

from mcp_actions.caller import PERSON
from mcp_actions.cli import console
from mcp_actions.cli.options import ANY_AGENT, AsJson, CallerOptions, Flag, subcommands
from mcp_actions.cli.times import local_time

app = subcommands("token", "Manage tokens for the REST API and MCP over HTTP.")


@app.command
def create(name: str, /, *, admin: Flag = False, caller: CallerOptions = ANY_AGENT) -> None:
    """Create a token and print it. It is stored hashed, so it cannot be shown again.

    ```
    TOKEN=$(mcp-actions token create triage-bot --persona backoffice)
    ```

    Parameters
    ----------
    name
        Shown in the call log, and used to revoke it.
    admin
        Let it manage the workspace, which includes running any program as you.
    """
    from mcp_actions.operations import tokens

    options = asdict(replace(caller, context=caller.context or "http"))
    grant = tokens.Grant(admin=admin, **options)
    console.say(tokens.create(console.workspace(), PERSON, name, grant))


@app.command(name="list")
def list_(*, json: AsJson = False) -> None:
    """List the tokens, without their values."""
    from mcp_actions.operations import tokens

    found = tokens.list_tokens(console.workspace(), PERSON)
    if json:
        console.show_json(found)
    elif not found:
        console.note("No tokens yet. Create one with `mcp-actions token create NAME`.")
    else:
        console.table(
            ["name", "created", "acts as"],
            [(token.name, local_time(token.created_at), token.grant.text) for token in found],
        )


@app.command
def revoke(name: str, /) -> None:
    """Revoke a token. A running server refuses it within a second."""
    from mcp_actions.operations import tokens

    tokens.revoke(console.workspace(), PERSON, name)
    console.note(f'Revoked the token "{name}".')
