import asyncio
import pickle
import time

import pytest
from prefect import flow

from mcp_actions import BatchError, InvalidArguments, OutcomeUnknown, ServerUnavailable, ToolError
from tests.support.scripted import tool, wait_until


def numbered(count):
    return [{"n": n} for n in range(count)]


def numbers(server):
    return sorted(call["arguments"]["n"] for call in server.calls())


def step(does=None, **fields):
    return tool("step", {"n": "integer"}, ["n"], does=does, **fields)


def test_results_keep_the_order(scripted, connect, in_prefect):
    app = connect(scripted([step({"when": {"n": 0}, "sleep": 0.3})]))

    @flow
    async def awaiting():
        return await app.step.aio_batch(numbered(50))

    for results in (
        app.step.batch(iter(numbered(50))),
        flow(lambda: app.step.batch(numbered(50)))(),
        asyncio.run(awaiting()),
    ):
        assert [result.data for result in results] == numbered(50)
    assert app.step.batch([]) == []


def test_one_bad_item_sends_none(scripted, connect):
    server = scripted([step()])
    with pytest.raises(InvalidArguments, match="Item 3"):
        connect(server).step.batch([*numbered(3), {"n": "three"}])
    assert server.calls() == []


@pytest.mark.parametrize(("asked", "settings"), [(3, {}), (16, {"concurrency": 3})])
def test_concurrency_is_bounded(scripted, connect, asked, settings):
    server = scripted([step({"hang": True})])
    app = connect(server, **settings)

    async def watch():
        batch = asyncio.create_task(app.step.aio_batch(numbered(20), concurrency=asked))
        await asyncio.to_thread(wait_until, lambda: len(server.calls()) >= 3)
        await asyncio.sleep(0.3)
        batch.cancel()
        await asyncio.wait([batch])

    asyncio.run(watch())
    assert numbers(server) == [0, 1, 2]


def test_the_rate_is_never_exceeded(scripted, connect):
    app = connect(scripted([step()]), rate="20/s")
    started = time.monotonic()
    app.step.batch(numbered(11))
    assert time.monotonic() - started >= 0.5


def test_the_error_carries_every_result_and_failure(scripted, connect):
    app = connect(scripted([step({"when": {"n": 1}, "error": "odd"})]))
    with pytest.raises(BatchError, match="1 of 3") as caught:
        app.step.batch(numbered(3))
    error = pickle.loads(pickle.dumps(caught.value))
    assert [result and result.data for result in error.results] == [{"n": 0}, None, {"n": 2}]
    assert {at: type(failure) for at, failure in error.failures.items()} == {1: ToolError}


@pytest.mark.parametrize(
    ("flow_retries", "task_retries", "read_only"), [(1, 0, False), (0, 1, False), (0, 1, True)]
)
def test_a_retry_sends_only_what_is_missing(
    scripted, connect, in_prefect, flow_retries, task_retries, read_only
):
    server = scripted([step({"when": {"n": 2}, "error": "busy", "times": 1}, read_only=read_only)])
    action = connect(server).step.with_options(retries=task_retries)
    items = [*numbered(4), {"n": 2}]
    results = flow(lambda: action.batch(items), retries=flow_retries)()
    assert [result.data for result in results] == items
    assert numbers(server) == [0, 1, 2, 2, 2, 3]


@pytest.mark.parametrize("replay", [True, False])
def test_a_task_retry_never_resends_an_unknown_write(scripted, connect, in_prefect, replay):
    does = [{"when": {"n": 0}, "drop": True}, {"when": {"n": 1}, "error": "busy"}]
    server = scripted([step(does)], "http")
    action = connect(server, replay=replay).step.with_options(retries=1)
    with pytest.raises(BatchError) as caught:
        flow(lambda: action.batch(numbered(3), concurrency=1))()
    assert isinstance(caught.value.failures[0], OutcomeUnknown)
    assert numbers(server) == [0, 1, 1, 2]


def test_a_batch_gives_up_on_a_server_that_is_down(scripted, connect):
    server = scripted([step()], "http")
    app = connect(server)
    server.stop()
    with pytest.raises(BatchError) as caught:
        app.step.batch(numbered(20_000), concurrency=64)
    assert len(caught.value.failures) == 20_000
    assert isinstance(caught.value.failures[19_999], ServerUnavailable)


def test_shared_limits_wait_for_other_workers(scripted, connect, in_prefect):
    from prefect.concurrency.sync import concurrency

    server = scripted([step()])
    app = connect(server, "limited", concurrency=1, rate="50/s", shared_limits=True)

    @flow
    def contending():
        app.step(n=0)
        with concurrency("mcp-actions-limited-concurrency", strict=True):
            waiting = app.step.submit(n=1)
            time.sleep(1)
            assert numbers(server) == [0]
        waiting.result()

    contending()
    assert numbers(server) == [0, 1]
