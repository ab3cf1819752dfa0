"""The examples, run on the real demo servers in a copy of this workspace."""

import importlib
import shutil
import sys
import threading

import pytest

from mcp_actions.caller import PERSON
from tests.support.scripted import wait_until
from tests.support.workspaces import REPOSITORY


@pytest.fixture
def examples(demo_workspace, connect):
    return importlib.import_module


def test_the_committed_catalog_is_what_the_demo_servers_generate(examples, workspace):
    workspace.cli("generate", "--check")
    workspace.cli("sync")
    for path in (workspace.root / "catalog").rglob("*.*"):
        if "__pycache__" not in path.parts and not path.name.startswith("."):
            assert path.read_bytes() == (REPOSITORY / path.relative_to(workspace.root)).read_bytes()


def test_the_quickstart_runs_on_the_embedded_server(examples, workspace):
    shutil.copy(REPOSITORY / "pyproject.toml", workspace.root)  # it has Prefect's settings
    done = workspace.run(sys.executable, "-m", "flows.quickstart", timeout=200)
    assert "Try mcp-actions" in done.stderr
    assert "Traceback" not in done.stderr


def test_digest_fan_out_and_clean_up(examples, workspace, in_prefect):
    from mcp_actions.operations import inbox

    tracker, notes = examples("catalog.tracker"), examples("catalog.notes")
    issues = tracker.list_issues().data

    examples("flows.digest").digest(channel="news")
    (message,) = notes.list_messages(channel="news").data
    assert all(issue.title in message.text for issue in issues)

    bugs = examples("flows.fan_out").fan_out(text="Still?")
    commented = [issue for issue in tracker.list_issues().data if "Still?" in issue.comments]
    assert bugs == len(commented) > 0

    tracker.close_issue(issue_id=issues[0].id)
    approved, *denied = tracker.list_issues(status="closed").data
    opened = workspace.open()

    def person():
        for answer in [inbox.approve] + [inbox.deny] * len(denied):
            answer(opened, PERSON, wait_until(opened.inbox.open_items)[0].id)

    threading.Thread(target=person, daemon=True).start()
    examples("flows.clean_up").clean_up()
    assert tracker.list_issues(status="closed").data == denied
    assert approved not in denied
