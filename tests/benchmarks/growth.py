"""How time and memory grow with the number of calls in a flow."""

import gc
import time
import tracemalloc
from functools import partial
from operator import truediv

from tests.benchmarks.figures import Figure, medians, show
from tests.benchmarks.in_flows import catalog_on, prefect_folder


def growth(app):
    """Time and peak memory per item of a batch, at 100,000 items beside 1,000."""

    from mcp_actions.runtime.workspaces import workspace_at

    def logged_batch(action, items):
        action.batch(items, concurrency=64)
        # A small batch would otherwise end before any of its log is written.
        workspace_at(action.declaration.root).call_log.flush()

    def peak(job):
        tracemalloc.start()
        job()
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size / 1024

    figures, counts = [], (1000, 100_000)
    items = [[{"text": str(n)} for n in range(count)] for count in counts]
    for kind, action in (("reads", app.small), ("writes", app.write)):
        jobs = [partial(logged_batch, action, each) for each in items]
        times = medians(jobs[0], rounds=9) + medians(jobs[1], rounds=3)
        few_ms, many_ms = map(truediv, times, counts)
        few_kb, many_kb = map(truediv, map(peak, jobs), counts)
        name = f"`batch` of 100,000 {kind}"
        figures += [
            Figure(f"{name}, time per item", many_ms, few_ms, "1,000 items", at_most=1.5),
            Figure(f"{name}, memory per item", many_kb, few_kb, "1,000 items", "kB", at_most=1.5),
        ]
    return figures


def retained(app):
    """Memory that our own code holds after 10,000 task runs, beside after 1,000."""

    def held_after(count):
        for _ in range(count):
            app.small(text="x")
        time.sleep(2)  # the call log empties its queue
        gc.collect()
        ours = tracemalloc.Filter(True, "*/mcp_actions/*")
        traces = tracemalloc.take_snapshot().filter_traces([ours]).traces
        return max(sum(trace.size for trace in traces) / 1024, 1)

    tracemalloc.start()
    early, late = held_after(1000), held_after(9000)
    tracemalloc.stop()
    name = "memory held by our code after 10,000 calls"
    return [Figure(name, late, early, "after 1,000", "kB", at_most=1.5)]


def measure():
    with prefect_folder() as folder, catalog_on(folder, "stdio") as (app, _):
        from prefect import flow

        yield from flow(lambda: growth(app), name="growth")()
        yield from flow(lambda: retained(app), name="retained")()


if __name__ == "__main__":
    show(measure())
