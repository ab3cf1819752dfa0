"""What reaches Prefect's result storage and its database."""

import base64
import json
import pickle

import pytest
from prefect import flow, task
from prefect.results import ResultRecord
from prefect.runtime import flow_run
from prefect.settings import PREFECT_LOCAL_STORAGE_PATH, temporary_settings

from mcp_actions import ActionError, BatchError, SetupError
from mcp_actions.runtime import workspaces
from tests.support.prefect_server import api_at
from tests.support.scripted import ROWS_SCHEMA, tool, wait_until

pytestmark = pytest.mark.usefixtures("in_prefect")

TOKEN, PRIVATE = "hunter2hunter2", "private words"
TEXT = {"text": "string"}
TOOLS = [
    tool("echo", TEXT, does={"when": {"text": "bad"}, "error": "no"}),
    tool("fail", TEXT, does={"error": f"bad token {TOKEN}"}),
    tool("refuse", TEXT, does={"rpc_error": [-32000, f"bad token {TOKEN}"]}),
    tool("die", TEXT, does={"stderr": f"bad token {TOKEN}\n", "exit": 1}),
    tool("odd", TEXT, output=ROWS_SCHEMA, does={"data": {"rows": PRIVATE}}),
    tool("whoami", read_only=True, does={"text": f"you are {TOKEN}"}),
]


@pytest.fixture
def app(scripted, connect, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", TOKEN)
    return connect(scripted(TOOLS), env={"TOKEN": "${APP_TOKEN}"})


@pytest.fixture
def storage(tmp_path, in_prefect):
    with temporary_settings({PREFECT_LOCAL_STORAGE_PATH: tmp_path / "results"}):
        yield tmp_path / "results"


def pickles(folder):
    """A flow's error is stored bare, and a task's in a record."""
    stored = [file.read_text() for file in folder.iterdir()]
    bare = [json.loads(text)["result"] if text.startswith("{") else text for text in stored]
    return b"".join(map(base64.b64decode, bare)).decode(errors="replace")


@pytest.mark.parametrize("persist", [False, True])
def test_no_secret_argument_or_answer_reaches_prefect(app, storage, prefect_api, persist):
    runs = []

    @flow(persist_result=persist)
    def child(result):
        runs.append(flow_run.id)

    @flow(persist_result=persist)
    def failing(way):
        runs.append(flow_run.id)
        ways[way]()

    ways = [
        lambda: app.echo.batch([{"text": PRIVATE}, {"text": "bad"}]),
        lambda: app.echo(text=[PRIVATE]),
        lambda: app.fail.submit(text=PRIVATE).result(),
        lambda: app.refuse(text=PRIVATE),
        lambda: app.die(text=PRIVATE),
        lambda: [child(app.echo(text=PRIVATE)), child([app.whoami()]), app.odd().data],
    ]
    for way in range(len(ways)):
        with pytest.raises(ActionError):
            failing(way)

    def held(kind, query):
        return api_at(prefect_api).post(f"/{kind}/filter", json=query).text

    ours = {"flow_runs": {"id": {"any_": runs}}}
    logs = {"logs": {"flow_run_id": {"any_": runs}}}
    wait_until(lambda: "does not fit" in held("logs", logs), 60)
    wait_until(lambda: "app.odd" in held("task_runs", ours), 60)
    kept = [pickles(storage), held("flow_runs", ours), held("task_runs", ours), held("logs", logs)]
    for text in kept:
        assert "BatchError" in text
        assert TOKEN not in text
        assert PRIVATE not in text


def test_a_stored_batch_error_gives_its_results_only_with_the_key(app, monkeypatch, tmp_path):
    with pytest.raises(BatchError) as caught:
        app.echo.batch([{"text": PRIVATE}, {"text": "bad"}])
    stored = pickle.dumps(caught.value)
    assert pickle.loads(stored).results[0].data == {"text": PRIVATE}

    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("MCP_ACTIONS_HOME", str(tmp_path / "elsewhere"))
        elsewhere.setattr(workspaces, "_open", {})
        error = pickle.loads(stored)
    assert list(error.failures) == [1]
    with pytest.raises(SetupError, match="encrypted"):
        error.results[0]


def test_a_result_that_a_task_stores_holds_no_credential(app, storage):
    @task(persist_result=True)
    def asking():
        return app.whoami()

    assert flow(lambda: asking().text)() == f"you are {TOKEN}"
    (file,) = storage.iterdir()
    assert ResultRecord.deserialize(file.read_bytes()).result.text == "you are ***"
