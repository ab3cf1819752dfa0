"""Writes of tasks and subflows that a retry skips, because their results are stored."""

import time

import pytest
from prefect import flow, task
from prefect.runtime import flow_run
from prefect.transactions import transaction

from mcp_actions import OutcomeUnknown
from tests.runtime.test_writes_once import POST, fail_first_attempt, texts

pytestmark = pytest.mark.usefixtures("in_prefect")

retried = flow(retries=1, persist_result=True)


@pytest.fixture
def server(scripted):
    return scripted([POST])


@pytest.fixture
def post(server, connect):
    """Its answer is whether it was replayed."""
    app = connect(server)
    return lambda: app.post(text="hi").replayed


@pytest.mark.parametrize("kind", [task, flow])
def test_an_equal_write_does_not_take_a_skipped_ones_record(server, post, kind):
    @kind
    def notify(n):
        return post()

    @retried
    def twice():
        notify(1)
        fail_first_attempt()
        return [post(), notify(2)]

    assert twice() == [False, False]
    assert len(texts(server)) == 3


def test_a_stored_subflow_that_runs_again_after_an_edit_repeats_no_write(server, post):
    def as_it_was():
        return post()

    def edited():
        return bool(post())

    @retried
    def parent():
        replayed = flow(as_it_was if flow_run.run_count == 1 else edited, name="notify")()
        fail_first_attempt()
        return replayed

    assert parent() is True
    assert len(texts(server)) == 1


def test_a_committed_transaction_keeps_its_record(server, post):
    @retried
    def once():
        with transaction(key=flow_run.id) as block:
            if not block.is_committed():
                block.stage(post())
        fail_first_attempt()
        return post()

    assert once() is False
    assert len(texts(server)) == 2


def test_a_mapped_task_does_not_take_its_cached_siblings_record(server, post):
    @task
    def notify(n):
        if n == 0:
            fail_first_attempt()
        replayed = post()
        if n == 1:
            fail_first_attempt()
        return replayed

    @retried
    def mapping():
        futures = notify.map(range(3))
        time.sleep(0.2)
        futures.append(notify.submit(3))
        futures.wait()
        return futures.result()

    assert sum(mapping()) == 1
    assert len(texts(server)) == 4


@pytest.mark.parametrize("submit", [False, True])
def test_a_cached_task_whose_inputs_change_repeats_no_write(server, post, submit):
    @task
    def notify(about):
        return post()

    @retried
    def changing():
        notify("the same")
        about = flow_run.run_count
        replayed = notify.submit(about).result() if submit else notify(about)
        fail_first_attempt()
        return replayed

    assert changing() is True
    assert len(texts(server)) == 2


def test_a_record_taken_before_its_task_was_skipped_fails_the_run(server, post):
    @task
    def notify(n):
        return post()

    @retried
    def reordered():
        if flow_run.run_count == 2:
            notify(2)
        notify(1)
        fail_first_attempt()

    with pytest.raises(OutcomeUnknown, match="may be missing"):
        reordered()
