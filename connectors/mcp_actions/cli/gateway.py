"""`gateway`: MCP on stdin and stdout."""

import gc
from dataclasses import replace
from pathlib import Path

from mcp_actions.cli import console
from mcp_actions.cli.names import ServerOption
from mcp_actions.cli.options import ANY_AGENT, CallerOptions, Flag


def gateway(
    *,
    server: ServerOption = None,
    search: Flag = False,
    inbox: Flag = False,
    caller: CallerOptions = ANY_AGENT,
) -> None:
    """Serve the agents' servers as one MCP server on stdio, under your rules.

    An agent starts this command; `mcp-actions export` prints the settings that make it do so.

    ```
    mcp-actions gateway --persona backoffice
    ```

    Parameters
    ----------
    server
        Serve only this one, with its tools under their own names.
    search
        List only `search_tools` and `execute_tool`. For large catalogs.
    inbox
        Ask for approvals in the inbox, and never in the agent's own prompt.
    """
    gc.disable()  # loading the SDK makes many objects and no garbage, and the agent is waiting
    from mcp_actions import loop, policy
    from mcp_actions.agents.gateway import stdio
    from mcp_actions.operations.projects import within

    gc.freeze()
    gc.enable()

    ws = console.workspace(search=False)
    agent = within(ws, replace(caller.caller(), name="gateway"), Path.cwd())
    policy.check_caller(ws.registry, agent)
    if server is not None and (reason := policy.withheld(ws.registry, agent, server)):
        console.note(f"{server} is withheld: {reason}.")
    loop.run(stdio.serve(ws, agent, only=server, search=search, prompt=not inbox))
