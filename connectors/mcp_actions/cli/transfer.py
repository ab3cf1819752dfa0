"""`import` and `export`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from mcp_actions.caller import PERSON
from mcp_actions.cli.console import note, say, show_json, workspace
from mcp_actions.cli.names import ServerOption
from mcp_actions.cli.options import ANY_AGENT, AsJson, CallerOptions, Flag
from mcp_actions.operations import importing
from mcp_actions.operations.client_files import Client


def import_(
    file: Path,
    /,
    *,
    client: Annotated[Client | None, Parameter(name="--from")] = None,
    agents: Flag = False,
    json: AsJson = False,
) -> int:
    """Take over the servers in another MCP client's settings file.

    No server is started or overwritten, and the file stays as it is.

    ```
    mcp-actions import ~/.codex/config.toml --agents
    mcp-actions sync
    ```

    Parameters
    ----------
    client
        Whose file it is, should its name and content not show that.
    agents
        Give the servers to agents too. Without this they are for workflows only.
    """
    report = importing.import_file(workspace(), PERSON, file, format=client, agents=agents)
    outcomes = {server.outcome for server in report.servers}
    if json:
        show_json(report)
    else:
        note(f"Read as settings of {report.format}.")
        for server in report.servers:
            renamed = f' (was "{server.source_name}")' if server.name != server.source_name else ""
            say(f"{server.name}{renamed}: {server.outcome}")
            for line in server.notes:
                say(f"  {line}")
        if "added" in outcomes:
            for line in report.notes:
                note(line)
            note("Look the servers over with `mcp-actions list`, then run `mcp-actions sync`.")
    return 1 if outcomes == {"skipped"} else 0


def export(
    *,
    client: Annotated[Client, Parameter(name="--for")],
    caller: CallerOptions = ANY_AGENT,
    server: ServerOption = None,
    search: Flag = False,
) -> None:
    """Print the lasting settings with which a client starts the gateway. They hold no secret.

    ```
    mcp-actions export --for cursor --persona backoffice
    ```

    Parameters
    ----------
    client
        The client that the settings are for.
    server
        Serve this server alone, under its own name.
    search
        List only `search_tools` and `execute_tool`.
    """
    from mcp_actions.agents.launch import exports

    done = exports.export(workspace(), caller.caller(), client, server=server, search=search)
    say(done.text)
    note(f"Merge this into {done.place}.")
    if done.variables:
        note(f"The client must be started with {', '.join(done.variables)} set.")
