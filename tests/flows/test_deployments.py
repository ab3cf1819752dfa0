"""`prefect deploy`, a process pool and two workers that share one sign-in."""

import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml

from tests.support.authorization import sign_in
from tests.support.prefect_server import api_at
from tests.support.processes import kill_with_descendants
from tests.support.runs import attempt, new_run
from tests.support.scripted import tool, wait_until

PREFECT = [sys.executable, "-m", "prefect"]
POSTING = """
    import os
    from prefect import flow
    from catalog import chat

    @flow
    def posting():
        chat.post(worker=os.environ.get("WORKER", ""))
"""


@pytest.mark.timeout(420)
@pytest.mark.usefixtures("demo_workspace")
def test_two_workers_share_a_sign_in_and_the_schedule_refreshes(
    workspace, protected, postgres_url, prefect_api, tmp_path, monkeypatch
):
    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    monkeypatch.setenv("MCP_ACTIONS_DATABASE_URL", postgres_url)
    post = tool("post", {"worker": "string"})
    chat = protected([post, tool("pin")])
    workspace.add("chat", chat, oauth=True)
    sign_in(workspace, "chat")
    workspace.sync("chat")
    for demo in ("tracker", "notes"):
        workspace.set(f"servers.{demo}.enabled", False)
    chat.set_tools([post])

    workspace.script(POSTING, "flows/posting.py")
    file = workspace.root / "deployments/prefect.yaml"
    plan = yaml.safe_load(file.read_text())
    plan["deployments"][0]["schedules"] = [{"slug": "hourly", "interval": 5}]
    for worker in ("one", "two"):
        pool = {"name": "mcp-actions", "work_queue_name": worker}
        entry = {"name": worker, "entrypoint": "flows/posting.py:posting", "work_pool": pool}
        plan["deployments"].append(entry)
    file.write_text(yaml.safe_dump(plan))
    workspace.run(*PREFECT, "work-pool", "create", "--type", "process", "mcp-actions")
    workspace.run(
        *PREFECT, "--no-prompt", "deploy", "--all", "--prefect-file", "deployments/prefect.yaml"
    )

    api = api_at(prefect_api)
    # Or a refresh that is due every five seconds would always come first.
    api.patch("/work_pools/mcp-actions/queues/default", json={"priority": 9}).raise_for_status()
    for worker in ("one", "two"):
        deployment = api.get(f"/deployments/name/posting/{worker}").json()["id"]
        api.post(f"/deployments/{deployment}/create_flow_run", json={}).raise_for_status()
    key = workspace.cli("key", "export").stdout.strip()
    with ExitStack() as workers:
        for worker, queues in (("one", ["one", "default"]), ("two", ["two"])):
            (folder := tmp_path / worker).mkdir()
            env = workspace.environment(
                {
                    "WORKER": worker,
                    "MCP_ACTIONS_HOME": str(folder / "home"),
                    "MCP_ACTIONS_KEY": key,
                    "PREFECT_WORKER_QUERY_SECONDS": "1",
                    "PREFECT_WORKER_PREFETCH_SECONDS": "0",
                }
            )
            del env["PYTHONPATH"], env["MCP_ACTIONS_WORKSPACE"]
            command = [*PREFECT, "worker", "start", "--pool", "mcp-actions", "--limit", "1"]
            command += [f"--work-queue={queue}" for queue in queues]
            process = workers.enter_context(subprocess.Popen(command, cwd=folder, env=env))
            workers.callback(kill_with_descendants, process)  # a worker can outlast SIGTERM

        wait_until(lambda: len(chat.calls()) == 2, 200)
        inbox = workspace.open().inbox
        (item,) = wait_until(inbox.open_items, 200)
        refresh = api.get("/deployments/name/refresh-listings/hourly").json()["id"]
        api.post(f"/deployments/{refresh}/pause_deployment").raise_for_status()
        artifacts = wait_until(lambda: api.post("/artifacts/filter", json={}).text.count("pin"), 60)

    assert sorted(call["arguments"]["worker"] for call in chat.calls()) == ["one", "two"]
    assert (
        len({message["headers"]["authorization"] for message in chat.received("tools/call")}) == 1
    )
    assert (item.kind, item.server) == ("drift", "chat")
    assert "pin" in item.detail
    assert artifacts


def test_a_worker_without_the_store_or_key_says_what_to_set(
    workspace, protected, in_prefect, home, tmp_path
):
    chat = protected([tool("post", {"worker": "string"})])
    workspace.add("chat", chat, oauth=True)
    sign_in(workspace, "chat")
    workspace.sync("chat")
    workspace.script(POSTING, "posting.py")
    no_store = {"MCP_ACTIONS_HOME": str(tmp_path / "empty")}
    no_key = {**no_store, "MCP_ACTIONS_DATABASE_URL": f"sqlite:///{home}/store.sqlite3"}
    for env, advice in ((no_store, "MCP_ACTIONS_DATABASE_URL"), (no_key, "MCP_ACTIONS_KEY")):
        output, _ = attempt(workspace, new_run("posting"), "posting.py:posting", env).communicate()
        assert advice in output
        assert "mcp-actions login" not in output
    assert chat.calls() == []
