"""`add`, `list`, `show`, `edit`, `remove`, `enable` and `disable`."""

import json
import sys
from typing import Annotated, Any

from cyclopts import Parameter

from mcp_actions.caller import PERSON
from mcp_actions.cli.console import UsageError, fail, note, say, show_json, table, workspace
from mcp_actions.cli.names import ServerName
from mcp_actions.cli.options import AsJson, Repeated
from mcp_actions.cli.server_options import ServerOptions
from mcp_actions.errors import SignInRequired
from mcp_actions.operations import pasted, servers
from mcp_actions.workspace import Workspace

_NO_OPTIONS = ServerOptions()

NewName = Annotated[str, Parameter(help="What flows, rules and commands will call it.")]
Program = Annotated[
    str, Parameter(name="COMMAND", help="The program to run and its arguments, after `--`.")
]


def add(name: NewName, /, *program: Program, options: ServerOptions = _NO_OPTIONS) -> int:
    """Add a server, connect to it and generate its actions.

    It starts as "Workflows only". If it cannot be reached it stays saved, and the exit status is
    1, or 0 where only the sign-in is missing. Put references in single quotes.

    ```
    mcp-actions add git -- uvx mcp-server-git
    mcp-actions add linear --url https://mcp.linear.app/mcp
    mcp-actions add crm --url https://crm.example/mcp \\
        --header 'X-Api-Key: ${secret:crm}'
    ```
    """
    if sys.argv[-len(program) - 2 :] == ["--", name, *program]:
        raise UsageError("The server's name goes first: mcp-actions add NAME -- COMMAND [ARG]...")
    settings = options.settings(program)
    if "command" not in settings and "url" not in settings:
        raise UsageError("Say how to reach the server: -- COMMAND [ARG]..., --command or --url.")
    ws = workspace()
    saved = servers.add(ws, PERSON, name, settings)
    say(f"Added {name} ({saved.server.availability}).")
    return _follow_up(ws, saved, sync=not options.no_sync)


def edit(
    name: ServerName,
    /,
    *program: Program,
    options: ServerOptions = _NO_OPTIONS,
    unset: Annotated[Repeated, Parameter(metavar="SETTING")] = (),
) -> int:
    """Change the settings that you name, and keep the rest.

    `--env` and `--header` add to what is there. If the way to connect changes, it syncs as `add`.

    ```
    mcp-actions edit git --agents --default allow
    mcp-actions edit crm --set rate=10/s --unset headers.X-Debug
    ```

    Parameters
    ----------
    unset
        Put a setting back to its default, such as `timeout` or `env.DEBUG`. Repeat for more.
    """
    changes = options.settings(program, unset)
    if not changes:
        raise UsageError("Name a setting to change.")
    ws = workspace()
    saved = servers.edit(ws, PERSON, name, changes)
    say(f"{name}: changed {', '.join(saved.changed)}." if saved.changed else f"{name}: no change.")
    if "agents" in saved.changed:
        note(f"It is available to: {saved.server.availability}. See `mcp-actions policy show`.")
    return _follow_up(ws, saved, sync=not options.no_sync)


def list_(*, as_json: AsJson = False) -> None:
    """List the servers, without connecting to any."""
    found = servers.list_servers(workspace(), PERSON)
    if as_json:
        show_json(found)
    elif found:
        table(
            ("Name", "Available to", "Tools", "Sign-in", "Runs at"),
            ((s.name, s.availability, _tools(s), s.sign_in_text or "-", s.target) for s in found),
        )
    else:
        note("No servers yet. Add one with `mcp-actions add NAME -- COMMAND` or `--url URL`.")


def show(name: ServerName, /, *, as_json: AsJson = False) -> None:
    """Show a server's state, and the settings that differ from their default.

    References are not filled in, and a token typed into the file is shown as stars.
    """
    server = servers.show(workspace(), PERSON, name)
    if as_json:
        show_json(server)
        return
    say(f"{name}: {', '.join(filter(None, (server.availability, server.sign_in_text)))}")
    say(f"Tools in {server.module}: {_tools(server)}\n")
    for setting, value in _flattened(server.settings):
        say(f"{setting} = {json.dumps(value, ensure_ascii=False)}")


def remove(name: ServerName, /) -> None:
    """Remove a server with its catalog module, and revoke its sign-in. Its secrets stay."""
    removed = servers.remove(workspace(), PERSON, name)
    say(f"Removed {name}{' and its actions' if removed.files else ''}.")
    for text in removed.notes:
        note(text)


def enable(name: ServerName, /) -> None:
    """Turn a server back on."""
    server = servers.enable(workspace(), PERSON, name)
    say(f"Enabled {name} ({server.availability}).")
    if server.tools is None:
        note(f"It has no actions yet. Run `mcp-actions sync {name}`.")


def disable(name: ServerName, /) -> None:
    """Turn a server off for flows and agents. Its settings, actions and sign-in stay."""
    servers.disable(workspace(), PERSON, name)
    say(f"Disabled {name}.")


def _follow_up(ws: Workspace, saved: servers.Saved, *, sync: bool) -> int:
    name = saved.server.name
    for token in saved.pasted:
        note(f"Warning: {token.warning}")
    if not saved.needs_sync:
        return 0
    for field in pasted.left_empty(saved.server.settings):
        note(f"Warning: {field} is empty. Did the shell fill in a ${{...}}? Use single quotes.")
    for option in ("--agents", "--no-sync"):
        if option in saved.server.settings.get("args", ()):
            note(f"Warning: {option} goes to the program. Options of mcp-actions go before --.")
    if not sync:
        note(f"Run `mcp-actions sync {name}` to generate its actions.")
        return 0

    from mcp_actions.cli.catalog import show_synced
    from mcp_actions.operations import catalog

    note(f"Connecting to {name} ...")
    [result] = catalog.sync(ws, PERSON, [name])
    wants_sign_in = result.error_code == SignInRequired.code
    if wants_sign_in and servers.show(ws, PERSON, name).sign_in == "signed_out":
        say(
            f"It needs a sign-in. Run `mcp-actions login {name}`, which also generates its actions."
        )
        return 0
    if result.error:
        fail(result.error)
        note(
            f"{name} is saved. Mend the cause, with `mcp-actions edit {name}` if it is a setting, "
            f"then run `mcp-actions sync {name}`."
        )
        return 1
    show_synced(result)
    if result.first:
        say(f"In a flow: from {saved.server.module.replace('.', ' import ')}")
    return 0


def _tools(server: servers.ServerView) -> str:
    return "not synced" if server.tools is None else str(server.tools)


def _flattened(settings: dict[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    rows = []
    for key, value in settings.items():
        nested = isinstance(value, dict) and value
        rows += _flattened(value, f"{prefix}{key}.") if nested else [(prefix + key, value)]
    return rows
