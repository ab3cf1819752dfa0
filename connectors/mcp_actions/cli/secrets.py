"""`secret set|list|uses|remove`."""

import getpass
import sys
from typing import Annotated

from cyclopts import Parameter

from mcp_actions import limits
from mcp_actions.caller import PERSON
from mcp_actions.cli.console import UsageError, note, say, show_json, table, workspace
from mcp_actions.cli.options import AsJson, Flag, Limit, Repeated, subcommands
from mcp_actions.cli.times import local_time

app = subcommands("secret", "Keep secrets that the registry refers to as `${secret:NAME}`.")


@app.command(name="set")
def set_(
    name: str,
    /,
    *stray: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    project: Repeated = (),
    persona: Repeated = (),
    unlimited: Flag = False,
) -> None:
    """Store a secret, read from stdin or a hidden prompt.

    ```
    mcp-actions secret set github < token.txt
    ```

    Parameters
    ----------
    name
        What the registry calls it.
    project
        Give it only to agents in this project. Repeat for several.
    persona
        Give it only to agents with this persona. Repeat for several.
    unlimited
        Lift its earlier limits, which a new value otherwise keeps.
    """
    from mcp_actions.operations import secrets

    if stray:  # taken here because the parser's own complaint would repeat the value
        raise UsageError(
            "`secret set` takes a name, --project, --persona and --unlimited. Give the value on "
            "stdin or at the prompt: a command line stays in your shell's history."
        )
    ws = workspace()
    otherwise: list[str] | None = [] if unlimited else None
    secret = secrets.set_secret(
        ws,
        PERSON,
        name,
        _read_value(),
        projects=list(project) or otherwise,
        personas=list(persona) or otherwise,
    )
    scope = _scope(secret.projects, secret.personas)
    say(f"Saved {name}{f', limited to {scope}' if scope else ''}.")
    for unknown in secrets.unknown_limits(ws, secret):
        note(f"This workspace has no {unknown} yet.")
    if secret.pasted:
        note("This is the value that was once pasted in the open. Revoke it and set a new one.")
    if not secrets.referring_servers(ws, name):
        note(f"Refer to it as '${{secret:{name}}}'.")


@app.command(name="list")
def list_(*, json: AsJson = False) -> None:
    """List secrets, never their values."""
    from mcp_actions.operations import secrets

    found = secrets.list_secrets(workspace(), PERSON)
    if json:
        show_json(found)
    elif not found:
        note("No secrets yet. Store one with `mcp-actions secret set NAME`.")
    else:
        rows = (
            (
                secret.name,
                _scope(secret.projects, secret.personas) or "-",
                local_time(secret.updated_at),
                local_time(secret.last_used),
                "pasted in the open: replace it" if secret.pasted else "",
            )
            for secret in found
        )
        table(["name", "limited to", "set", "last used", ""], rows)


@app.command
def uses(
    name: str | None = None,
    /,
    *,
    limit: Limit = 50,
    json: AsJson = False,
) -> None:
    """Show when a secret was filled in, for which server and for whom.

    Parameters
    ----------
    name
        One secret. The default is all of them.
    limit
        How many of the latest uses to show.
    """
    from mcp_actions.operations import secrets

    found = secrets.uses(workspace(), PERSON, name, limit=limit)
    if json:
        show_json(found)
    elif not found:
        note("No uses yet. One is recorded each time a connection is opened with a secret.")
    else:
        rows = (
            (local_time(u.time), u.name, u.server, u.caller, u.project, u.persona, u.flow_run)
            for u in found
        )
        table(["time", "secret", "server", "caller", "project", "persona", "flow run"], rows)


@app.command
def remove(name: str, /) -> None:
    """Forget a secret."""
    from mcp_actions.operations import secrets

    servers = secrets.remove(workspace(), PERSON, name)
    say(f"Removed {name}.")
    if servers:
        note(f"Until it is set again, these cannot connect: {', '.join(servers)}.")


def _read_value() -> str:
    if sys.stdin.isatty():
        try:
            return getpass.getpass("Value (hidden): ")
        except (EOFError, UnicodeDecodeError):
            raise UsageError("No text was entered, so nothing was saved.") from None
    data = sys.stdin.buffer.read(2 * limits.SECRET_BYTES)
    return data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").rstrip("\n")


def _scope(projects: tuple[str, ...], personas: tuple[str, ...]) -> str:
    kinds = {"project": projects, "persona": personas}
    return " and ".join(f"{kind} {' or '.join(names)}" for kind, names in kinds.items() if names)
