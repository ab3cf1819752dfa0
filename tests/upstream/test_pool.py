from dataclasses import replace

import pytest

from mcp_actions import loop
from mcp_actions.caller import PERSON, Caller
from mcp_actions.errors import MissingReference, OutcomeUnknown
from mcp_actions.upstream import connection, pool
from tests.support.processes import is_gone
from tests.support.scripted import tool, wait_until

STATEFUL = [tool("set", does={"set": True}), tool("get", does={"get": True})]
ALICE, BOB = Caller(session="alice"), Caller(session="bob")


def pids(server):
    return [start["pid"] for start in server.events("start")]


def test_callers_share_state_only_within_a_session_persona_and_project(scripted, connect):
    server = scripted(STATEFUL)
    crm = connect(server)
    crm.call("set", {"owner": "alice"}, caller=ALICE)
    for other in (BOB, replace(ALICE, persona="p"), replace(ALICE, project="p")):
        assert crm.data("get", caller=other) == {}
    loop.run(crm.pool.release("bob"))
    assert [is_gone(pid) for pid in pids(server)] == [False, True, False, False]
    assert crm.data("get", caller=ALICE) == {"owner": "alice"}


def test_only_a_change_to_connection_settings_reconnects(scripted, connect, workspace):
    server = scripted([tool("env", does={"environment": True})])
    crm = connect(server)
    crm.call("env")
    workspace.set("servers.crm.default", "allow")
    crm.call("env")
    assert server.starts() == 1
    workspace.set("servers.crm.env", {"MODE": "new"})
    assert crm.data("env")["env"]["MODE"] == "new"
    wait_until(lambda: is_gone(pids(server)[0]))


def test_replaced_connection_finishes_its_calls(scripted, connect, workspace):
    server = scripted([tool("slow", does={"sleep": 1}), tool("echo")])
    crm = connect(server)
    slow = loop.Job(crm.request("slow", {"a": 1}))
    wait_until(server.calls)
    workspace.set("servers.crm.env", {"MODE": "new"})
    crm.call("echo")
    assert slow.future.result(30)["structuredContent"] == {"a": 1}


def test_idle_connections_of_sessions_are_closed(scripted, connect, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_LIFE", 0.1)
    monkeypatch.setattr(pool, "SWEEP_EVERY", 0.05)
    server = scripted(STATEFUL)
    crm = connect(server)
    crm.call("set", {"kept": True}, caller=PERSON)
    crm.call("get", caller=ALICE)
    wait_until(lambda: is_gone(pids(server)[1]))
    assert crm.data("get", caller=PERSON) == {"kept": True}


@pytest.mark.parametrize(
    ("setting", "value"), [("servers.crm", None), ("servers.crm.enabled", False)]
)
def test_a_removed_or_disabled_server_is_closed(
    scripted, connect, workspace, monkeypatch, setting, value
):
    monkeypatch.setattr(pool, "SWEEP_EVERY", 0.05)
    server = scripted([tool("echo")])
    connect(server).call("echo")
    workspace.set(setting, value)
    wait_until(lambda: is_gone(pids(server)[0]))


def test_server_that_hangs_altogether_is_replaced(scripted, connect, monkeypatch):
    monkeypatch.setattr(connection, "PULSE_WAIT", 0.2)
    server = scripted(
        [tool("post", does={"hang": True}), tool("echo")], on={"ping": {"hang": True}}
    )
    crm = connect(server)
    with pytest.raises(OutcomeUnknown):
        crm.call("post", timeout=0.2)
    wait_until(lambda: is_gone(pids(server)[0]))
    assert crm.data("echo") == {}


def test_missing_reference_is_named_and_tried_again(scripted, connect, monkeypatch):
    crm = connect(scripted([tool("echo")]), env={"TOKEN": "${CRM_TOKEN}"})
    with pytest.raises(MissingReference, match="CRM_TOKEN"):
        crm.call("echo")
    monkeypatch.setenv("CRM_TOKEN", "now-it-is-set")
    assert crm.data("echo") == {}


def test_callers_progress_token_is_not_passed_on(scripted, connect):
    server = scripted([tool("echo")])
    crm = connect(server)
    params = {"name": "echo", "_meta": {"progressToken": 1, "trace": "t"}}
    loop.run(crm.pool.request(crm.server, PERSON, "tools/call", params, timeout=60))
    assert server.received("tools/call")[0]["params"]["_meta"] == {"trace": "t"}
