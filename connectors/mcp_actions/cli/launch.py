"""`launch`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from mcp_actions.agents.launch.plans import Agent
from mcp_actions.cli.console import note, say, workspace
from mcp_actions.cli.options import ANY_AGENT, CallerOptions, Flag, Repeated


def launch(
    agent: Agent,
    /,
    *args: str,
    caller: CallerOptions = ANY_AGENT,
    only_ours: Flag = False,
    keep_env: Annotated[Repeated, Parameter(metavar="NAME")] = (),
    dry_run: Flag = False,
) -> int:
    """Start a coding agent with this workspace's servers, for one run.

    None of the agent's own settings is changed. The workspace is never looked for in this folder:
    it is `--workspace`, `MCP_ACTIONS_WORKSPACE` or your default.

    ```
    mcp-actions launch claude --persona backoffice
    mcp-actions launch codex --only-ours -- exec "Summarise the open issues"
    ```

    Parameters
    ----------
    args
        The agent's own arguments, after `--`.
    only_ours
        Leave out the servers in the agent's own settings. `--locked-down` does so too.
    keep_env
        Let the agent have this variable, although it holds a server's credential.
    dry_run
        Show what would run.
    """
    from mcp_actions.agents.launch.preparing import choose
    from mcp_actions.agents.launch.running import on_terminal

    ws = workspace(search=False)
    chosen = choose(
        ws,
        caller.caller(),
        agent,
        args,
        folder=Path.cwd(),
        only_ours=only_ours,
        keep_env=keep_env,
    )
    if not dry_run:
        chosen.order.require_program()  # before the summary promises it anything
    for line in chosen.summary():
        note(line)
    if not dry_run:
        return on_terminal(chosen)
    plan = chosen.preview()
    say(shlex.join([chosen.order.program, *plan.args]))
    for where, settings in plan.added.items():
        say(f"\n{where} gets:\n{json.dumps(settings, indent=2)}")
    return 0
