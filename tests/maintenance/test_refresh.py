"""The refresh flow, from its entry point, against a real Prefect server."""

import shutil
from pathlib import Path

import pytest

from mcp_actions.errors import ServerUnavailable, StoreUnavailable
from tests.support.prefect_server import api_at
from tests.support.scripted import tool, wait_until

ENTRY_POINT = Path(__file__).parents[2] / "flows/maintenance.py"


@pytest.fixture
def refresh_listings(workspace, connect, in_prefect):
    workspace.script("", "flows/__init__.py")
    shutil.copy(ENTRY_POINT, workspace.root / "flows")

    def run(**options):
        from flows.maintenance import refresh_listings

        return refresh_listings(**options)

    return run


def test_a_refresh_reports_by_artifact_event_and_inbox_f5_f6(
    workspace, connect, scripted, refresh_listings, prefect_api
):
    servers = {name: scripted([tool("a")], "http") for name in ("same", "grew", "broke", "down")}
    for name, server in servers.items():
        connect(server, name)
    workspace.script("from catalog import broke\n\nbroke.a()\n", "flows/digest.py")
    servers["grew"].set_tools([tool("a"), tool("`![x](y) <b>")])
    servers["broke"].set_tools([tool("c")])
    servers["down"].stop()

    state = refresh_listings(return_state=True)

    assert state.result() == {
        "same": "unchanged",
        "grew": "applied",
        "broke": "held",
        "down": "failed",
    }
    ws = workspace.open()
    assert list(ws.listings.pinned("broke").listing.tools) == ["a", "c"]
    assert list(ws.listings.pinned("down").listing.tools) == ["a"]
    [item] = ws.inbox.open_items()
    assert "[breaking] a: the tool is gone (used at flows/digest.py:3)" in item.detail

    run = {"flow_run_id": {"any_": [str(state.state_details.flow_run_id)]}}
    [artifact] = api_at(prefect_api).post("/artifacts/filter", json={"artifacts": run}).json()
    assert (
        "**Held** (breaking): `a: the tool is gone`, used at `flows/digest.py:3`"
        in artifact["data"]
    )
    assert "Applied (compatible): `![x](y) <b>: new tool`" in artifact["data"]

    def events():
        query = {"filter": {"event": {"prefix": ["mcp-actions.listing."]}}}
        found = api_at(prefect_api).post("/events/filter", json=query).json()["events"]
        by_server = {event["resource"]["mcp-actions.server"]: event for event in found}
        return by_server.keys() >= {"grew", "broke", "down"} and by_server

    by_server = wait_until(events, 60)
    assert by_server["broke"]["event"] == "mcp-actions.listing.held"
    assert by_server["broke"]["payload"]["changes"][0]["uses"] == ["flows/digest.py:3"]
    assert by_server["down"]["event"] == "mcp-actions.listing.failed"
    assert "same" not in by_server


def test_a_worker_without_the_store_fails_before_it_connects(workspace, scripted, refresh_listings):
    server = scripted([tool("a")])
    workspace.add("app", server, env={"TOKEN": "${secret:token}"})

    with pytest.raises(StoreUnavailable, match="MCP_ACTIONS_DATABASE_URL"):
        refresh_listings()

    assert server.starts() == 0


def test_the_run_fails_when_no_server_answers(workspace, scripted, refresh_listings):
    workspace.add("app", scripted([], exit_at_start=1))

    with pytest.raises(ServerUnavailable, match="No server could be refreshed"):
        refresh_listings()
