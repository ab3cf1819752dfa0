"""Writes from threads of the user's own, which Prefect's context does not reach."""

import asyncio
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from queue import SimpleQueue

import pytest
from prefect import flow, task
from prefect.runtime import flow_run, task_run
from prefect.transactions import transaction

from mcp_actions import Blocked
from tests.runtime.test_writes_once import POST, fail_first_attempt, texts
from tests.support.scripted import tool, wait_until

pytestmark = pytest.mark.usefixtures("in_prefect")


def fulfil(future, work):
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)


def in_thread(work):
    future = Future()
    threading.Thread(target=fulfil, args=(future, work)).start()
    return future


class Worker(threading.Thread):
    """Takes work from a queue, so nothing tells whose it is."""

    def __init__(self):
        super().__init__(daemon=True)
        self.queue = SimpleQueue()
        self.start()

    def run(self):
        for job in iter(self.queue.get, None):
            fulfil(*job)

    def do(self, work):
        self.queue.put((future := Future(), work))
        return future.result()


@pytest.fixture
def worker():
    worker = Worker()
    yield worker
    worker.queue.put(None)


@pytest.fixture
def pool():
    """Its one thread is older than any flow."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        yield pool


def test_a_retry_repeats_no_write_of_a_thread_or_pool(scripted, connect, pool):
    server = scripted([POST])
    app = connect(server)
    ways = [
        lambda: app.post(text="hi"),
        lambda: app.post.batch([{"text": "hi"}])[0],
        lambda: asyncio.run(app.post.aio(text="hi")),
        lambda: in_thread(lambda: app.post(text="hi")).result(),
    ]

    @flow(retries=1)
    def threaded():
        results = [start(way).result() for start in (in_thread, pool.submit) for way in ways]
        fail_first_attempt()
        return [result.replayed for result in results]

    assert threaded() == [True] * 8
    assert not pool.submit(app.post, text="hi").result().replayed
    assert texts(server) == ["hi"] * 9


def test_nor_of_a_flow_or_task_that_the_thread_runs(scripted, connect, workspace):
    server = scripted([POST])
    connect(server)
    workspace.python("""
        from concurrent.futures import ThreadPoolExecutor
        from prefect import flow, task
        from prefect.runtime import flow_run

        @flow(retries=1)
        def parent():
            from catalog import app

            with ThreadPoolExecutor() as pool:
                pool.submit(flow(lambda: app.post(text="flow").text)).result()
                pool.submit(task(lambda: app.post(text="task").text)).result()
            assert flow_run.run_count == 2

        parent()
    """)
    assert texts(server) == ["flow", "task"]


def test_two_flows_that_share_a_pool_keep_their_writes_apart(scripted, connect, pool):
    server = scripted([POST])
    app, both = connect(server), threading.Barrier(2, timeout=60)

    @flow(retries=1)
    def posting(late):
        both.wait()
        if late:
            fail_first_attempt()
        replayed = pool.submit(app.post, text="hi").result().replayed
        fail_first_attempt()
        return replayed

    context = copy_context()
    other = in_thread(lambda: context.run(posting, True))
    assert (posting(False), other.result()) == (True, False)
    assert texts(server) == ["hi", "hi"]


def test_a_threads_write_is_rolled_back_with_its_transaction(scripted, connect, pool):
    server = scripted([POST])
    app = connect(server)

    @flow(retries=1)
    def rolling():
        with transaction():
            pool.submit(app.post, text="undone").result()
            fail_first_attempt()

    rolling()
    assert texts(server) == ["undone", "undone"]


@pytest.mark.parametrize("retried", [flow, task])
def test_a_write_that_may_be_a_retrys_is_refused(scripted, connect, worker, retried):
    server = scripted([POST])
    app = connect(server)

    @retried(retries=1)
    def delegating():
        worker.do(lambda: app.post(text="hi"))
        raise RuntimeError

    with pytest.raises(Blocked, match=r"was not sent.*ThreadPoolExecutor"):
        flow(lambda: delegating())()
    assert texts(server) == ["hi"]


def test_so_is_that_of_a_worker_which_the_first_attempt_started(scripted, connect):
    server = scripted([POST])
    app, workers = connect(server), []

    @flow(retries=1)
    def delegating():
        workers.append(workers[0] if workers else Worker())
        workers[0].do(lambda: app.post(text="hi"))
        raise RuntimeError

    with pytest.raises(Blocked, match="attempt that has failed"):
        delegating()
    workers[0].queue.put(None)
    assert texts(server) == ["hi"]


def test_writes_outside_a_running_flow_are_all_sent(scripted, connect, pool, worker):
    server = scripted([POST])
    app, turn = connect(server), threading.Barrier(2, timeout=60)

    @flow(retries=1)
    def unrelated():
        turn.wait()
        turn.wait()
        fail_first_attempt()
        return app.post(text="hi").replayed

    context = copy_context()
    running = in_thread(lambda: context.run(unrelated))
    for attempt in "12":
        turn.wait()
        app.post(text="hi")
        pool.submit(app.post, text="hi").result()
        worker.do(lambda: app.post(text=attempt))  # noqa: B023
        turn.wait()
    assert running.result() is False
    worker.do(lambda: app.post(text="1"))
    assert texts(server) == ["hi", "hi", "1", "hi", "hi", "2", "hi", "1"]


@pytest.mark.parametrize("start", [in_thread, lambda work: task(work, name="late").submit()])
def test_work_that_outlives_its_attempt_doubles_no_write(scripted, connect, start):
    server = scripted([POST, tool("slow", {"text": "string"}, does={"sleep": 1})])
    app, go, futures = connect(server), threading.Event(), []

    def work():
        replayed = app.slow(text="under way").replayed
        if not replayed:
            go.wait(60)
        app.post(text="late")

    @task(retries=1)
    def impatient():
        futures.append(start(lambda: work()))
        wait_until(server.calls)
        assert task_run.run_count == 2
        futures[1].result()
        go.set()
        with pytest.raises(Blocked, match="attempt that has failed"):
            futures[0].result()

    flow(lambda: impatient())()
    assert texts(server) == ["under way", "late"]


def test_a_thread_older_than_the_catalog_is_told_to_import_it_sooner(scripted, connect, workspace):
    server = scripted([POST])
    connect(server)
    done = workspace.python("""
        from concurrent.futures import ThreadPoolExecutor
        from prefect import flow

        def work():
            from catalog import app
            app.post(text="hi")

        flow(lambda: print(ThreadPoolExecutor().submit(work).exception()))()
    """)
    assert "Import `catalog` at the top" in done.stdout
    assert server.calls() == []


def test_a_threads_call_is_logged_under_its_flow_run(scripted, connect, workspace, pool):
    app = connect(scripted([POST]))

    @flow
    def logged():
        pool.submit(app.post, text="hi").result()
        return flow_run.id

    run = logged()
    wait_until(lambda: run in workspace.cli("log", "--json").stdout)


def test_a_process_of_ones_own_needs_prefects_context(scripted, connect, workspace):
    server = scripted([POST], "http")
    connect(server)
    workspace.python("""
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context
        from prefect import flow
        from prefect.context import with_context
        from prefect.runtime import flow_run
        from catalog import app

        def work():
            app.post(text="hi")

        @flow(retries=1)
        def spawning():
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                assert "with_context" in str(pool.submit(work).exception())
                pool.submit(with_context(work)).result()
            assert flow_run.run_count == 2

        if __name__ == "__main__":
            spawning()
    """)
    assert texts(server) == ["hi"]
