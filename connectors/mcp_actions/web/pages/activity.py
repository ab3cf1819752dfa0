"""The call log and its charts."""

from datetime import UTC, datetime
from time import time
from uuid import UUID

from fastapi import APIRouter, Response

from mcp_actions.operations import log
from mcp_actions.store.call_history import Filter
from mcp_actions.store.call_totals import DAY, HOUR, Activity
from mcp_actions.web.charts import Chart, chart
from mcp_actions.web.pages.visit import PAGE_SIZE, Visiting
from mcp_actions.web.rendering import duration

router = APIRouter(prefix="/activity")

PERIODS = {
    "hour": ("Last hour", HOUR),
    "day": ("Last 24 hours", DAY),
    "week": ("Last 7 days", 7 * DAY),
    "month": ("Last 30 days", 30 * DAY),
}


@router.get("")
def show_activity(visit: Visiting) -> Response:
    ws, fields = visit.ws, visit.fields
    period = fields["period"] if fields["period"] in PERIODS else "day"
    seconds = PERIODS[period][1]
    chosen = {key: fields[key] for key in ("server", "tool", "caller", "flow_run")}
    only = Filter(**chosen, failed=bool(fields["failed"]), since=time() - seconds)
    activity = log.activity(ws, visit.caller, seconds=seconds, server=only.server, tools=0)
    return visit.page(
        "activity.html",
        "activity",
        page=log.calls(ws, visit.caller, only, before=fields.number("before"), limit=PAGE_SIZE),
        overall=activity.overall,
        charts=_charts(activity),
        query=chosen | {"failed": fields["failed"], "period": period},
        periods={key: label for key, (label, _) in PERIODS.items()},
        servers=sorted(ws.registry.servers),
    )


@router.get("/runs/{id}")
def open_flow_run(visit: Visiting, id: UUID) -> Response:
    # Only Prefect knows where its UI is, and it is too heavy to load before someone asks.
    from mcp_actions.runtime.links import flow_run_page

    return visit.go(flow_run_page(id))


def _charts(activity: Activity) -> dict[str, Chart]:
    pattern = "%b %d" if activity.step == DAY else "%H:%M %Z"
    zone = UTC if activity.step == DAY else None
    names = [
        f"{datetime.fromtimestamp(p.start).astimezone(zone):{pattern}}" for p in activity.points
    ]
    tallies = [point.tally for point in activity.points]
    whole = "{:,.0f}".format
    return {
        "calls": chart([tally.calls for tally in tallies], names, whole),
        "errors": chart([tally.errors for tally in tallies], names, whole),
        "latency": chart([tally.p95 or 0 for tally in tallies], names, duration),
    }
