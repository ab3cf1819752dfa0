"""The call log: pages of calls, and totals for charts and metrics."""

from dataclasses import dataclass, replace

from mcp_actions import limits
from mcp_actions.caller import Caller
from mcp_actions.errors import InvalidArguments
from mcp_actions.store import call_history, call_totals
from mcp_actions.store.call_history import Filter, LoggedCall
from mcp_actions.store.call_totals import DAY, Activity, Total
from mcp_actions.workspace import Workspace

_LONGEST_CHART = 3_660 * DAY


@dataclass(frozen=True, slots=True)
class Page:
    calls: list[LoggedCall]
    """Newest first."""
    older: int | None
    """The `before` of the next page, if there is one."""


def calls(
    ws: Workspace,
    caller: Caller,
    only: Filter | None = None,
    *,
    before: int | None = None,
    limit: int = 50,
) -> Page:
    """A caller who is no admin sees its own calls only."""
    if not 1 <= limit <= limits.LOG_PAGE:
        raise InvalidArguments(f"A page of the log has 1 to {limits.LOG_PAGE:,} calls.")
    if before is not None and not 0 < before < 2**63:
        raise InvalidArguments("`before` must be the id of a logged call.")
    only = only or Filter()
    if not caller.admin:
        only = replace(only, caller=caller.label)
    ws.call_log.flush()
    with ws.store.read() as connection:
        found = call_history.page(connection, only, before, limit + 1)
    return Page(found[:limit], found[limit - 1].id if len(found) > limit else None)


def activity(
    ws: Workspace,
    caller: Caller,
    *,
    seconds: float = DAY,
    server: str | None = None,
    tools: int = 10,
) -> Activity:
    """Calls, errors and latency over the last `seconds`, and the busiest `tools`."""
    caller.require_admin()
    if not 1 <= seconds <= _LONGEST_CHART:
        raise InvalidArguments("A chart covers from one second to ten years.")
    ws.call_log.flush()
    with ws.store.read() as connection:
        return call_totals.activity(connection, seconds, server, tools)


def totals(ws: Workspace, caller: Caller) -> list[Total]:
    """All calls ever logged, by server and outcome."""
    caller.require_admin()
    ws.call_log.flush()
    with ws.store.read() as connection:
        return call_totals.all_time(connection)
