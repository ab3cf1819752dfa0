"""Figures for Prometheus. They come from the database, so they cover every flow and gateway."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.utils import floatToGoString

from mcp_actions.caller import PERSON
from mcp_actions.operations import inbox, log
from mcp_actions.store.call_totals import BOUNDS, Tally
from mcp_actions.workspace import Workspace

_EDGES = [floatToGoString(bound) for bound in (*BOUNDS, float("inf"))]  # type: ignore[no-untyped-call]


def exposition(ws: Workspace) -> bytes:
    """Only counts and server names, so that a scraper needs no admin's token."""
    return generate_latest(_Collector(ws))


@dataclass(frozen=True)
class _Collector:
    ws: Workspace

    def collect(self) -> Iterator[Metric]:
        servers = self.ws.registry.servers
        calls = CounterMetricFamily(
            "mcp_actions_calls", "Calls, by how they ended.", labels=["server", "outcome"]
        )
        tallies: dict[str, list[Tally]] = defaultdict(list)
        for total in log.totals(self.ws, PERSON):
            if total.server in servers:  # the log also has the names that callers made up
                calls.add_metric([total.server, total.name], total.tally.calls)
                tallies[total.server].append(total.tally)
        yield calls

        durations = HistogramMetricFamily(
            "mcp_actions_call_duration_seconds", "How long calls took.", labels=["server"]
        )
        for server, parts in tallies.items():
            counts = accumulate(map(sum, zip(*(part.buckets for part in parts), strict=True)))
            buckets = list(zip(_EDGES, counts, strict=True))
            durations.add_metric([server], buckets, sum(part.seconds for part in parts))
        yield durations

        enabled = sum(server.enabled for server in servers.values())
        yield GaugeMetricFamily("mcp_actions_servers", "Enabled servers.", enabled)
        waiting = inbox.count(self.ws, PERSON)
        yield GaugeMetricFamily("mcp_actions_inbox_items", "Items that need a person.", waiting)
