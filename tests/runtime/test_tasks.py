import asyncio
import logging
import signal
import subprocess
import sys
import threading

import pytest
from prefect import flow, task, unmapped
from prefect.blocks.system import Secret
from prefect.cache_policies import INPUTS, NO_CACHE, TASK_SOURCE
from prefect.context import TaskRunContext
from prefect.runtime import flow_run

from mcp_actions import Action, InvalidArguments, Result, ToolError
from tests.support.prefect_server import api_at
from tests.support.scripted import tool, wait_until

pytestmark = pytest.mark.usefixtures("in_prefect")

LABEL = tool(
    "label",
    {"id": "integer", "labels": {"type": "array", "items": {"type": "string"}}, "by": "object"},
)


def test_every_way_to_call_is_a_named_task_run(scripted, connect, prefect_api):
    server = scripted([LABEL])
    app = connect(server)

    @task
    def two():
        return 2

    @flow
    async def later():
        mapping = app.label.map(id=[7])
        return [*await asyncio.gather(app.label.aio(id=5), app.label.aio(id=6)), *mapping.result()]

    @flow
    def ways():
        first = app.label(id=1)
        second = app.label.submit(id=two.submit(), wait_for=[first]).result()
        mapped = app.label.map(id=[3, 4], labels=unmapped(["a", "b"])).result()
        return flow_run.id, [each.data for each in (first, second, *mapped)]

    run, answers = ways()
    both = ["a", "b"]
    assert answers == [{"id": 1}, {"id": 2}, {"id": 3, "labels": both}, {"id": 4, "labels": both}]
    assert [each.data for each in asyncio.run(later())] == [{"id": 5}, {"id": 6}, {"id": 7}]

    def names():
        query = {"flow_runs": {"id": {"any_": [run]}}}
        runs = api_at(prefect_api).post("/task_runs/filter", json=query).json()
        return [each["name"] for each in runs if each["name"].startswith("app.label-")]

    wait_until(lambda: len(names()) == 4, 60)


@pytest.mark.parametrize("whole", [{"labels": ["a", "b"]}, {"by": {"x": 1, "y": 2}}])
def test_map_does_not_split_one_argument(scripted, connect, whole):
    server = scripted([LABEL])
    app = connect(server)

    @flow
    def mapping():
        with pytest.raises(InvalidArguments, match="unmapped"):
            app.label.map(id=[1, 2], **whole)
        assert server.calls() == []
        return app.label.map(id=[1, 2], labels=[["a"], ["b"]]).result()

    assert [each.data["labels"] for each in mapping()] == [["a"], ["b"]]


def test_a_large_argument_arrives_with_its_futures_resolved(scripted, connect):
    app = connect(scripted([LABEL]))
    many = [f"label {n}" for n in range(2000)]

    @flow
    def large():
        last = task(lambda: "last").submit()
        return app.label(labels=many).data, app.label(labels=[*many, last]).data

    assert large() == ({"labels": many}, {"labels": [*many, "last"]})


def test_map_has_prefect_walk_no_large_argument(scripted, connect, monkeypatch):
    from prefect import task_engine

    app, visits = connect(scripted([LABEL])), []
    many, resolve = [f"label {n}" for n in range(2000)], task_engine.resolve_to_final_result
    monkeypatch.setattr(
        task_engine, "resolve_to_final_result", lambda *args: visits.append(0) or resolve(*args)
    )

    @flow
    def large():
        same = app.label.map(id=[1, 2], labels=unmapped(many))
        return [each.result().data["labels"] for each in (*same, *app.label.map(labels=[many]))]

    assert large() == [many] * 3
    assert 0 < len(visits) < 50


def test_a_deferred_map_splits_a_large_list_too(scripted, connect):
    app = connect(scripted([LABEL]))
    assert len(app.label.map(labels=[["a" * 2000]] * 2, deferred=True)) == 2


def test_an_async_flow_makes_one_client_for_all_that_it_submits(scripted, connect):
    clients = []
    label = connect(scripted([LABEL])).label.with_options(
        on_completion=[lambda *_: clients.append(TaskRunContext.get().client)]
    )

    @flow
    async def submitting():
        return [label.submit(id=n).result().data["id"] for n in range(3)]

    assert asyncio.run(submitting()) == [0, 1, 2]
    assert clients == [clients[0]] * 3


def test_two_tasks_share_a_stateful_server_f13(scripted, connect):
    server = scripted(
        [tool("set", {"n": "integer"}, does={"set": True}), tool("get", does={"get": True})]
    )
    app = connect(server)
    before = server.starts()

    @flow
    def stateful():
        app.ACTIONS["set"].submit(n=1).result()
        return app.get().data

    assert stateful() == {"n": 1}
    assert server.starts() == before + 1


def test_options_keep_the_action_and_its_own_cache(scripted, connect):
    server = scripted([tool("a", does={"text": "a"}), tool("b", does={"text": "b"})])
    app = connect(server)
    a, b = (each.with_options(cache_policy=TASK_SOURCE + INPUTS) for each in (app.a, app.b))
    assert isinstance(a, Action)

    @flow
    def cached():
        return a().text, b().text, a().text, app.a().text

    assert cached() == ("a", "b", "a", "a")
    assert [call["name"] for call in server.calls()] == ["a", "b", "a"]


def test_states_hooks_and_name_templates_see_the_result(scripted, connect):
    seen = []

    def hook(_task, run, state):
        seen.append((run.name, state.result().data))

    label = connect(scripted([LABEL])).label.with_options(on_completion=[hook])
    named = label.with_options(task_run_name="label {id} {by}")
    state = flow(lambda: [named(id=1), {"state": label(id=2, return_state=True)}])()[1]["state"]
    assert state.result().data == {"id": 2}
    assert seen[0] == ("label 1 UNSET", {"id": 1})


def test_progress_reaches_the_task_log(scripted, connect, caplog):
    app = connect(scripted([tool("work", does={"progress": 3})]))
    with caplog.at_level(logging.INFO, "prefect.task_runs"):
        flow(lambda: app.work().text)()
    reports = [each for each in caplog.records if "app.work: 3/3" in each.getMessage()]
    assert reports[0].task_run_id


def test_a_failure_emits_an_event_without_the_secret(scripted, connect, prefect_api, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "hunter2hunter2")
    server = scripted([tool("fail", does={"error": "bad token hunter2hunter2"})])
    app = connect(server, "eventful", env={"TOKEN": "${APP_TOKEN}"})
    with pytest.raises(ToolError) as caught:
        flow(lambda: app.fail())()
    assert "hunter2" not in f"{caught.value} {caught.value.raw}"

    query = {"filter": {"resource": {"id": ["mcp-actions.tool.eventful.fail"]}}}
    (event,) = wait_until(
        lambda: api_at(prefect_api).post("/events/filter", json=query).json()["events"], 60
    )
    assert event["event"] == "mcp-actions.call.failed"
    assert event["payload"] == {"code": "tool_error", "message": str(caught.value)}


def test_a_secret_block_fills_a_reference(scripted, connect):
    Secret(value="from-the-block").save("app-token", overwrite=True)
    server = scripted([tool("look")], "http", bearer="from-the-block")
    app = connect(server, headers={"Authorization": "Bearer ${prefect:app-token}"})
    flow(lambda: app.look().text)()
    assert len(server.calls()) == 1


def test_cancelling_a_run_stops_its_submitted_call(scripted, connect, workspace):
    server = scripted([tool("wait", does={"hang": True})], "http")
    connect(server, timeout=200)
    script = workspace.script("""
        from prefect import flow
        from catalog import app

        @flow
        def waiting():
            app.wait.submit().result()

        waiting()
    """)
    with subprocess.Popen([sys.executable, script], env=workspace.environment()) as process:
        wait_until(server.calls, 90)
        process.send_signal(signal.SIGTERM)
        wait_until(lambda: "notifications/cancelled" in str(server.received()))
    assert "unknown_outcome" in workspace.cli("inbox", "--json").stdout


def test_a_submitted_write_finishes_when_its_flow_fails(scripted, connect):
    server = scripted([tool("post", does={"sleep": 1})])
    app = connect(server)

    @flow(retries=1)
    def impatient():
        posting = app.post.submit()
        if flow_run.run_count == 1:
            wait_until(server.calls)
            raise RuntimeError
        return posting.result().replayed

    assert impatient() is True
    assert len(server.calls()) == 1


def test_equal_writes_in_a_process_pool_are_sent_and_replayed_one_by_one(
    scripted, connect, workspace
):
    server = scripted([tool("post", {"text": "string"})], "http")
    connect(server)
    done = workspace.python("""
        from prefect import flow
        from prefect.runtime import flow_run
        from prefect.task_runners import ProcessPoolTaskRunner
        from catalog import app

        @flow(task_runner=ProcessPoolTaskRunner(max_workers=2), retries=1)
        def pooled():
            results = app.post.map(text=["hi"] * (flow_run.run_count + 1)).result()
            assert flow_run.run_count == 2
            return sorted(result.replayed for result in results)

        if __name__ == "__main__":
            print(pooled())
    """)
    assert done.stdout.strip() == "[False, True, True]"
    assert len(server.calls()) == 3


def test_submitted_arguments_are_sent_as_they_were_then(scripted, connect):
    app, upstream = connect(scripted([LABEL])), []
    label = app.label.with_options(
        on_completion=[lambda _t, run, _s: upstream.append(run.task_inputs)]
    )

    @flow
    def reusing():
        gate, by = threading.Event(), task(lambda: {"n": [1]})()
        held = task(lambda: gate.wait(), cache_policy=NO_CACHE).submit()
        submitted = label.submit(by=by, wait_for=held)
        mapped = app.label.map(id=[1], by=unmapped(by), wait_for=[held])
        by["n"].append(2)
        gate.set()
        return [future.result().data["by"] for future in (submitted, *mapped)]

    assert reusing() == [{"n": [1]}] * 2
    assert len(upstream[0]["wait_for"]) == 2  # the graph still shows where `by` came from


def test_a_result_can_be_a_subflows_parameter(scripted, connect):
    app = connect(scripted([LABEL]))

    @flow
    def child(result: Result[dict]):
        return result.data

    assert flow(lambda: child(app.label(id=1)))() == {"id": 1}
