"""Calls in a flow, beside an async task on one shared FastMCP client."""

import asyncio
import gc
import statistics
import time
import warnings

from tests.benchmarks.figures import Figure, show
from tests.benchmarks.in_flows import catalog_on, prefect_folder, settle

ITEMS = [{"text": str(n)} for n in range(300)]
TABLE = [{"id": n, "name": f"row {n}", "tags": ["a", "b"]} for n in range(10_000)]
TARGETS = {"small call": 1, "small `.aio`": 1, "5,000 typed rows": 8, "`batch` of 300, per call": 8}


def deep(levels):
    return {"level": levels, "inner": deep(levels - 1)} if levels else {}


async def compare(jobs, rounds, each):
    """Median milliseconds per run of each job. A job may return an awaitable."""

    async def timed(job, count):
        gc.collect()
        started = time.perf_counter()
        for _ in range(count):
            if asyncio.iscoroutine(outcome := job()):
                await outcome
        await asyncio.to_thread(settle)  # a job pays for shipping its own events
        return (time.perf_counter() - started) * 1000 / count

    times = [[await timed(job, each if turn else 1) for job in jobs] for turn in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def contests(app, peer):
    """The peer's job, ours by name, rounds, runs in a round, and calls in a run."""

    async def gathered():
        await asyncio.gather(*(peer("slow", item) for item in ITEMS))

    tree, texts = deep(60), [item["text"] for item in ITEMS]
    small = {
        "small call": lambda: app.small(text="x"),
        "small `.aio`": lambda: app.small.aio(text="x"),
        "small `.submit`": lambda: app.small.submit(text="x").result(),
        "small write, journalled": lambda: app.write(text="x"),
    }
    many = {
        "`batch` of 300, per call": lambda: app.slow.batch(ITEMS, concurrency=300),
        "`batch` of 300 writes, per call": lambda: app.slow_write.batch(ITEMS, concurrency=300),
        "`.map` of 300, per call": lambda: app.slow.map(text=texts).result(),
    }
    upload = {"10,000-row argument": lambda: app.upload(rows=TABLE)}
    return [
        (lambda: peer("small", {"text": "x"}), small, 7, 40, 1),
        (lambda: peer("rows", {}), {"5,000 typed rows": lambda: app.rows().data.rows}, 5, 8, 1),
        (lambda: peer("huge", {}), {"20 MB text": lambda: app.huge().text}, 3, 1, 1),
        (lambda: peer("image", {}), {"4 MB image": lambda: app.image().content}, 3, 2, 1),
        (
            lambda: peer("nest", {"tree": tree}),
            {"deep JSON": lambda: app.nest(tree=tree)},
            3,
            20,
            1,
        ),
        (lambda: peer("upload", {"rows": TABLE}), upload, 3, 1, 1),
        (gathered, many, 3, 1, len(ITEMS)),
    ]


def beside_the_peer(app, server, over):
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport
    from prefect import flow, task
    from prefect.cache_policies import NO_CACHE
    from prefect.context import SyncClientContext

    stdio = over == "stdio"
    client = Client(StdioTransport(server.command[0], server.command[1:]) if stdio else server.url)
    figures = []

    @task(cache_policy=NO_CACHE)
    async def peer(name, arguments):
        return await client.call_tool(name, arguments)

    @flow
    async def race():
        async with client:
            for theirs, ours, rounds, each, calls in contests(app, peer):
                peers, *costs = await compare([theirs, *ours.values()], rounds, each)
                for name, cost in zip(ours, costs, strict=True):
                    target = TARGETS.get(name) if stdio else None
                    both = (cost / calls, peers / calls)
                    figures.append(Figure(f"{name}, {over}", *both, "FastMCP", at_least=target))

    with SyncClientContext.get_or_create():  # as in the sync flow where plain calls belong
        asyncio.run(race())
    return figures


def measure():
    warnings.filterwarnings("ignore", ".*blocks the event loop")  # both run in one async flow
    with prefect_folder() as folder:
        for transport, label in (("stdio", "stdio"), ("http", "HTTP")):
            with catalog_on(folder, transport) as (app, server):
                yield from beside_the_peer(app, server, label)


if __name__ == "__main__":
    show(measure())
