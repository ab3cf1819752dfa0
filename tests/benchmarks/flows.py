"""Calls in a flow, beside an async task on one shared FastMCP client, with a running Prefect."""

import asyncio
import gc
import importlib
import logging
import statistics
import sys
import time
import tracemalloc
from contextlib import contextmanager

from tests.benchmarks.figures import Figure, scratch, show
from tests.support.prefect_server import running_prefect
from tests.support.scripted import ROWS_SCHEMA, ScriptedServer, tool
from tests.support.workspaces import ScratchWorkspace

PEER = "task on FastMCP"
IMAGE = {"content": [{"type": "image", "mimeType": "image/png", "data": "iVBO" * 1_000_000}]}
TEXT = {"text": "string"}
TABLE = {"rows": {"type": "array", "items": {"type": "object"}}}
TOOLS = [
    tool("small", TEXT, read_only=True),
    tool("write", TEXT),
    tool("rows", read_only=True, output=ROWS_SCHEMA, does={"rows": 5000}),
    tool("huge", read_only=True, does={"size": 20_000_000}),
    tool("image", read_only=True, does={"result": IMAGE}),
    tool("upload", TABLE, read_only=True, does={"text": "ok"}),
    tool("nest", {"tree": "object"}, read_only=True),
    tool("slow", TEXT, read_only=True, does={"sleep": 0.02}),
    tool("slow_write", TEXT, does={"sleep": 0.02}),
]


def deep(levels):
    return {"level": levels, "inner": deep(levels - 1)} if levels else {}


@contextmanager
def catalog_on(folder, transport):
    server = ScriptedServer(folder / transport, TOOLS, transport, record=False)
    workspace = ScratchWorkspace(folder / "workspace")
    workspace.add(transport, server)
    workspace.sync(transport)
    sys.path.insert(0, str(workspace.root))
    importlib.invalidate_caches()
    try:
        yield importlib.import_module(f"catalog.{transport}"), server
    finally:
        server.stop()


async def settle():
    """Let Prefect ship the last job's events, so that no job pays for another's."""
    from prefect.events.worker import EventsWorker

    await asyncio.to_thread(EventsWorker.instance().wait_until_empty)
    gc.collect()


async def compare(*jobs, rounds=5, each=1):
    """Median milliseconds per run. A job may return an awaitable."""

    async def timed(job, count):
        await settle()
        started = time.perf_counter()
        for _ in range(count):
            if asyncio.iscoroutine(outcome := job()):
                await outcome
        return (time.perf_counter() - started) * 1000 / count

    times = [[await timed(job, each if turn else 1) for job in jobs] for turn in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


async def beside_the_peer(app, server, over):
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport
    from prefect import task
    from prefect.cache_policies import NO_CACHE

    stdio = over == "stdio"
    target = StdioTransport(server.command[0], server.command[1:]) if stdio else server.url
    figures = []

    async with Client(target) as client:

        @task(cache_policy=NO_CACHE)
        async def peer(name, arguments):
            return await client.call_tool(name, arguments)

        async def add(name, ours, theirs, goal=None, calls=1, **timing):
            costs = [cost / calls for cost in await compare(ours, theirs, **timing)]
            figures.append(
                Figure(f"{name}, {over}", *costs, PEER, at_least=goal if stdio else None)
            )

        def peer_call(name, **arguments):
            return lambda: peer(name, arguments)

        def gathered(name):
            async def gather():
                await asyncio.gather(*(peer(name, item) for item in items))

            return gather

        items = [{"text": str(n)} for n in range(300)]
        texts = [item["text"] for item in items]
        table = [{"id": n, "name": f"row {n}", "tags": ["a", "b"]} for n in range(10_000)]
        tree, small, often = deep(60), peer_call("small", text="x"), {"rounds": 9, "each": 100}

        await add("small call", lambda: app.small(text="x"), small, 1, **often)
        await add("small `.aio`", lambda: app.small.aio(text="x"), small, 1, **often)
        await add("small `.submit`", lambda: app.small.submit(text="x").result(), small, **often)
        await add("small write, journalled", lambda: app.write(text="x"), small, **often)
        await add("5,000 typed rows", lambda: app.rows().data.rows, peer_call("rows"), 8, each=3)
        await add("20 MB text", lambda: app.huge().text, peer_call("huge"), rounds=3)
        await add("4 MB image", lambda: app.image().content, peer_call("image"), each=3)
        await add(
            "deep JSON", lambda: app.nest(tree=tree).data, peer_call("nest", tree=tree), each=20
        )
        await add(
            "10,000-row argument", lambda: app.upload(rows=table), peer_call("upload", rows=table)
        )
        for name, ours, theirs, goal in [
            ("`batch`", lambda: app.slow.batch(items, concurrency=300), "slow", 8),
            ("`batch` of writes", lambda: app.slow_write.batch(items, concurrency=300), "slow", 8),
            ("`.map`", lambda: app.slow.map(text=texts).result(), "slow", None),
        ]:
            await add(f"{name}, per 20 ms call of 300", ours, gathered(theirs), goal, 300, rounds=3)
    return figures


def growth(app):
    """Time and peak memory per item of a batch, at 100,000 items beside 1,000."""

    def cost(action, count):
        items = [{"text": str(n)} for n in range(count)]
        started = time.perf_counter()
        action.batch(items, concurrency=64)
        seconds = time.perf_counter() - started
        tracemalloc.start()
        action.batch(items, concurrency=64)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return seconds * 1000 / count, peak / 1024 / count

    figures = []
    for kind, action in (("reads", app.small), ("writes", app.write)):
        cost(action, 100)
        (few_ms, few_kb), (many_ms, many_kb) = cost(action, 1000), cost(action, 100_000)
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
    import warnings

    with scratch() as folder, running_prefect(folder) as url:
        from prefect import flow
        from prefect.settings import PREFECT_API_URL, temporary_settings

        logging.getLogger("prefect").setLevel(logging.WARNING)
        for name in ("prefect.task_runs", "prefect.flow_runs"):
            logging.getLogger(name).setLevel(logging.WARNING)
        warnings.filterwarnings("ignore", ".*blocks the event loop")  # both run in one async flow
        with temporary_settings({PREFECT_API_URL: url}):
            for transport in ("http", "stdio"):
                with catalog_on(folder, transport) as (app, server):

                    async def calls(app=app, server=server, transport=transport):
                        return await beside_the_peer(app, server, transport)

                    async def as_flow():
                        return await calls()

                    yield from asyncio.run(flow(as_flow)())
            yield from flow(lambda: growth(app) + retained(app), name="growth")()


if __name__ == "__main__":
    show(measure())
