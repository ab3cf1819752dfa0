import json
import time
from contextlib import suppress

import pytest
from prefect import flow, task
from prefect.client.orchestration import get_client
from prefect.exceptions import Pause
from prefect.flow_engine import run_flow
from prefect.flow_runs import resume_flow_run, suspend_flow_run
from prefect.results import ResultRecord
from prefect.runtime import flow_run, task_run
from prefect.settings import PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW, temporary_settings
from prefect.transactions import transaction

from mcp_actions import OutcomeUnknown, SetupError
from mcp_actions.calls.journal import Attempt, Write
from tests.support.runs import attempt, new_run
from tests.support.scripted import object_schema, tool

pytestmark = pytest.mark.usefixtures("in_prefect")

POST = tool("post", {"text": "string"})


def fail_first_attempt():
    if flow_run.run_count == 1:
        raise RuntimeError("first attempt")


def texts(server):
    return [call["arguments"].get("text") for call in server.calls()]


def test_equal_writes_are_two_calls_and_a_retry_adds_none_f31_f32(scripted, connect, any_settings):
    server = scripted([POST, tool("poll", read_only=True)])
    app = connect(server)

    @flow(retries=1)
    def posting():
        results = [app.post(text="hi"), app.post(text="hi"), app.poll(), app.poll()]
        fail_first_attempt()
        return [*results, app.post(text="hi")]

    results = posting()
    assert [result.replayed for result in results] == [True, True, False, False, False]
    assert results[0].data == {"text": "hi"}
    assert texts(server).count("hi") == 3
    assert texts(server).count(None) == 4


def test_an_unanswered_write_is_sent_once_f11_f33(scripted, connect, any_settings):
    server = scripted(
        [tool("slow", does={"sleep": 5}), tool("cut", does={"drop": True}), POST], "http"
    )
    app = connect(server)

    @flow(retries=1)
    def unanswered():
        app.post(text="connects")
        slow = app.slow.with_options(timeout_seconds=1, retries=3).submit()
        with pytest.raises((OutcomeUnknown, TimeoutError)):
            slow.result()
        app.cut()

    with pytest.raises(OutcomeUnknown, match="inbox resolve"):
        unanswered()
    assert [call["name"] for call in server.calls()] == ["post", "slow", "cut"]


@pytest.mark.parametrize(("answer", "calls"), [("--happened", 1), ("--send-again", 2)])
def test_a_person_resolves_an_unknown_outcome(scripted, connect, workspace, answer, calls):
    server = scripted([tool("post", does={"drop": True, "times": 1})])
    app = connect(server)

    @flow(retries=2)
    def resolved():
        if flow_run.run_count == 3:
            (item,) = json.loads(workspace.cli("inbox", "--json").stdout)
            workspace.cli("inbox", "resolve", item["id"], answer)
        return app.post().replayed

    assert resolved() is (calls == 1)
    assert len(server.calls()) == calls


def test_a_retried_parent_repeats_no_write_of_its_subflows_or_tasks(scripted, connect):
    server = scripted([POST])
    app = connect(server)

    @flow(retries=1)
    def child(fail):
        app.post(text="hi")
        if fail:
            fail_first_attempt()

    @task(retries=1)
    def wrapper():
        app.post(text="wrapped")
        assert task_run.run_count == 2

    @flow(retries=1)
    def parent():
        child(False)
        child(True)
        wrapper()
        fail_first_attempt()

    parent()
    assert texts(server) == ["hi", "hi", "wrapped"]


def test_a_childs_retry_does_not_take_its_siblings_write(scripted, connect):
    server = scripted([POST])
    app = connect(server)

    @flow(retries=1)
    def child(late):
        if late:
            fail_first_attempt()
        app.post(text="hi")

    flow(lambda: [child(False), child(True)])()
    assert texts(server) == ["hi", "hi"]


def test_a_rolled_back_transaction_is_not_replayed(scripted, connect):
    server = scripted([POST])
    app = connect(server)

    @flow(retries=1)
    def rolling():
        with transaction():
            app.post(text="committed")
        with transaction():
            app.post(text="undone")
            fail_first_attempt()

    rolling()
    assert texts(server) == ["committed", "undone", "undone"]


def test_nor_is_the_part_of_a_failed_batch_that_was_rolled_back(scripted, connect):
    busy = {"when": {"text": "b"}, "error": "busy", "times": 1}
    server = scripted([tool("post", {"text": "string"}, does=busy)])
    app = connect(server)

    @flow(retries=1)
    def rolling():
        with transaction():
            app.post.batch([{"text": "a"}, {"text": "b"}], concurrency=1)

    rolling()
    assert texts(server) == ["a", "b", "a", "b"]


def test_a_write_that_the_tool_refused_is_tried_again(scripted, connect):
    server = scripted([tool("post", does={"error": "busy", "times": 1})])
    app = connect(server)
    assert flow(lambda: app.post().replayed, retries=1)() is False
    assert len(server.calls()) == 2


def test_replay_can_be_turned_off(scripted, connect):
    server = scripted([POST])
    app = connect(server, replay=False)
    flow(lambda: [app.post(text="hi"), fail_first_attempt()], retries=1)()
    assert texts(server) == ["hi", "hi"]


def test_a_write_that_cannot_be_journalled_is_not_sent(scripted, connect, monkeypatch, tmp_path):
    server = scripted([POST])
    app = connect(server)
    (tmp_path / "broken.db").write_text("not a database" * 100)
    monkeypatch.setenv("MCP_ACTIONS_DATABASE_URL", f"sqlite:///{tmp_path}/broken.db")
    with pytest.raises(SetupError, match="was not sent"):
        flow(lambda: app.post(text="hi"))()
    assert server.calls() == []


def test_a_retry_on_a_machine_with_another_store_sends_nothing(
    scripted, connect, workspace, tmp_path
):
    server = scripted([POST], "http")
    connect(server)
    script = """
        from prefect import flow
        from catalog import app

        @flow
        def posting():
            app.post(text="hi")
            raise RuntimeError
    """
    workspace.script(script, "posting.py")
    run = new_run("posting")
    output, _ = attempt(workspace, run, "posting.py:posting").communicate()
    assert texts(server) == ["hi"], output
    elsewhere = {"MCP_ACTIONS_HOME": str(tmp_path / "elsewhere")}
    output, _ = attempt(workspace, run, "posting.py:posting", elsewhere).communicate()
    assert "MCP_ACTIONS_DATABASE_URL" in output
    assert texts(server) == ["hi"]


def test_a_resumed_run_repeats_no_write_from_before_its_suspension(scripted, connect):
    server = scripted([POST])
    app = connect(server)

    @flow
    def child():
        app.post(text="in a subflow")

    @flow(name="suspending")
    def suspending():
        app.post(text="hi")
        child()
        suspend_flow_run()
        app.post(text="hi")

    run = new_run("suspending")
    with get_client(sync_client=True) as client:
        with suppress(Pause):
            run_flow(suspending, flow_run=client.read_flow_run(run), return_type="state")
        resume_flow_run(run)
        run_flow(suspending, flow_run=client.read_flow_run(run))
    assert texts(server) == ["hi", "in a subflow", "hi"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_retried_task_outside_a_flow_repeats_no_write(scripted, connect):
    server = scripted([POST])
    app = connect(server)

    @task(retries=1)
    def alone():
        app.post(text="hi")
        flow(lambda: app.post(text="in a flow"))()
        assert task_run.run_count == 2

    # Prefect logs the end of any task outside a flow after leaving its context, and warns of that.
    with temporary_settings({PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW: "ignore"}):
        alone()
    assert texts(server) == ["hi", "in a flow"]


def test_storing_results_as_json_rolls_nothing_back(scripted, connect):
    server = scripted([tool("post", {"text": "string"}, output=object_schema({"text": "string"}))])
    app = connect(server)

    @flow(retries=1, result_serializer="json")
    def storing():
        with transaction():
            result = app.post(text="one")
            app.post.batch([{"text": "two"}])
        fail_first_attempt()
        return result

    stored = storing(return_state=True).data.serialize()
    assert texts(server) == ["one", "two"]
    result = ResultRecord.deserialize(stored).result
    assert (result.data.text, result.replayed) == ("one", True)


def test_a_write_whose_process_died_reaches_the_inbox_without_a_retry(workspace, monkeypatch):
    workspace.add("app", {"command": "unused"}, timeout=600)
    journal = workspace.open().journal
    for text, age in (("abandoned", 1000), ("under way", 500)):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time_ns", lambda age=age: int((time.time() - age) * 1e9))
            journal.begin(Attempt("run", {"run": 1}), [Write("app", "post", {"text": text})])
    (item,) = json.loads(workspace.cli("inbox", "--json").stdout)
    assert (item["kind"], item["arguments"]) == ("unknown_outcome", {"text": "abandoned"})


def test_a_task_retry_waits_for_the_writes_that_it_submitted_before(scripted, connect):
    server = scripted([tool("post", {"text": "string"}, does={"sleep": 0.3})])
    app = connect(server)

    @task(retries=1)
    def wrapper():
        futures = [app.post.submit(text="a"), *app.post.map(text=["b", "b"])]
        assert task_run.run_count == 2
        return [future.result().replayed for future in futures]

    replayed = flow(lambda: wrapper())()
    assert sorted(texts(server)) == ["a", "b", "b"]
    assert replayed == [True] * 3


def test_a_submitted_write_may_outlive_its_transaction(scripted, connect):
    app = connect(scripted([tool("post", does={"sleep": 0.3})]))

    @flow
    def leaving():
        with transaction():
            future = app.post.submit()
        return future.result().replayed

    assert leaving() is False
