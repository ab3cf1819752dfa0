"""`log`."""

from mcp_actions.caller import PERSON
from mcp_actions.cli.console import note, show_json, table, workspace
from mcp_actions.cli.names import ServerOption
from mcp_actions.cli.options import AsJson, Flag, Limit
from mcp_actions.cli.times import local_time, parse_since


def log(
    *,
    server: ServerOption = None,
    tool: str | None = None,
    caller: str | None = None,
    flow_run: str | None = None,
    outcome: str | None = None,
    failed: Flag = False,
    since: str | None = None,
    limit: Limit = 50,
    before: int | None = None,
    json: AsJson = False,
) -> None:
    """Show recent calls, newest first. Arguments and results are never logged.

    ```
    mcp-actions log --server slack --failed --since 2h
    ```

    Parameters
    ----------
    server
        Only calls to this server.
    tool
        Only calls of this tool.
    caller
        Only this caller, as the log spells it: `person`, `flow:digest`, `agent:codex`.
    flow_run
        Only this flow run's id.
    outcome
        Only this outcome: `ok`, `replayed`, `dry_run`, or an error's code.
    failed
        Only calls that failed or were refused.
    since
        An age such as `15m`, `2h` or `7d`, or a time such as `2027-01-31T09:00`.
    limit
        How many calls to show.
    before
        Continue after the call with this id.
    """
    from mcp_actions.operations.log import calls
    from mcp_actions.store.call_history import Filter

    only = Filter(
        server=server,
        tool=tool,
        caller=caller,
        flow_run=flow_run,
        outcome=outcome,
        failed=failed,
        since=parse_since(since) if since else None,
    )
    page = calls(workspace(), PERSON, only, before=before, limit=limit)
    if json:
        show_json(page.calls)
    elif not page.calls:
        note("No calls yet. Try `mcp-actions call`." if only == Filter() else "No calls match.")
    else:
        rows = (
            (
                local_time(call.time),
                call.caller,
                call.server,
                call.tool,
                call.decision,
                call.outcome,
                f"{call.duration * 1000:,.1f} ms",
                call.flow_run,
            )
            for call in page.calls
        )
        headers = ["time", "caller", "server", "tool", "decision", "outcome", "took", "flow run"]
        table(headers, rows)
        if page.older:
            note(f"For older calls, add --before {page.older}.")
