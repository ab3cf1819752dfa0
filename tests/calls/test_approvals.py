import time
from dataclasses import replace

import pytest

from mcp_actions.caller import PERSON, Caller
from mcp_actions.calls.approvals import ANSWER_GOOD_FOR, ASKED_FOR
from mcp_actions.errors import Blocked, NotFound
from mcp_actions.operations import inbox
from tests.support.postgres import race

AGENT = Caller(name="codex", session="one")


def ask(ws, caller=AGENT, tool="delete", arguments=None, **options):
    return ws.approvals.request(caller, "crm", tool, arguments or {"a": 1, "b": 2}, **options)


def skip_ahead(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


def test_approve_then_call_again_works_once(stored):
    item = ask(stored)
    assert stored.approvals.consume(item) == "waiting"
    inbox.approve(stored, PERSON, item)
    assert ask(stored, replace(AGENT, session="two"), arguments={"b": 2, "a": 1}) == item
    assert [stored.approvals.consume(item) for _ in range(2)] == ["approved", "denied"]
    assert stored.approvals.consume(ask(stored)) == "waiting"


def test_approval_covers_no_other_call(stored):
    inbox.approve(stored, PERSON, ask(stored))
    others = [
        ask(stored, arguments={"a": True, "b": 2}),
        ask(stored, tool="purge"),
        ask(stored, occurrence="second"),
        ask(stored, replace(AGENT, name="gemini")),
        ask(stored, replace(AGENT, project="shop")),
    ]
    assert {stored.approvals.consume(item) for item in others} == {"waiting"}
    assert inbox.count(stored, PERSON) == 5


def test_denial_is_reported_once_and_cannot_be_overturned(stored):
    item = ask(stored)
    inbox.deny(stored, PERSON, item)
    with pytest.raises(NotFound, match="denied, by person"):
        inbox.approve(stored, PERSON, item)
    assert stored.approvals.consume(ask(stored)) == "denied"
    assert stored.approvals.consume(ask(stored)) == "waiting"


def test_one_of_many_processes_spends_an_approval(stored, workspace):
    item = ask(stored)
    inbox.approve(stored, PERSON, item)
    verdicts = race(workspace, 6, f"race = lambda ws, _: ws.approvals.consume({item!r})")
    assert sorted(verdicts) == ["approved"] + ["denied"] * 5


def test_requests_and_answers_expire(stored, monkeypatch):
    unanswered, answered = ask(stored), ask(stored, tool="purge")
    inbox.approve(stored, PERSON, answered)
    skip_ahead(monkeypatch, ANSWER_GOOD_FOR + 1)
    assert stored.approvals.consume(answered) == "denied"
    assert stored.approvals.consume(unanswered) == "waiting"
    skip_ahead(monkeypatch, ASKED_FOR)
    assert inbox.list_items(stored, PERSON) == []
    with pytest.raises(NotFound, match="expired"):
        inbox.approve(stored, PERSON, unanswered)
    assert stored.approvals.consume(unanswered) == "denied"
    assert stored.approvals.consume(ask(stored)) == "waiting"


def test_request_of_a_flow_lasts_as_long_as_the_flow_waits(workspace, monkeypatch):
    workspace.set("inbox.flow_approval_wait", 3 * ASKED_FOR)
    ws = workspace.open()
    item = ask(ws, Caller(kind="flow", flow_run="r1"))
    skip_ahead(monkeypatch, 2 * ASKED_FOR)
    assert ws.approvals.consume(item) == "waiting"


def test_withdrawn_request_leaves_the_inbox(stored):
    item = ask(stored)
    stored.approvals.withdraw(item)
    assert inbox.count(stored, PERSON) == 0
    assert not stored.approvals.answer(item, True, "person")
    assert stored.approvals.consume(item) == "denied"


def test_prompted_request_is_listed_only_once_asked_for(stored):
    item = ask(stored, listed=False)
    assert inbox.list_items(stored, PERSON) == []
    assert ask(stored) == item
    assert [i.arguments for i in inbox.list_items(stored, PERSON)] == [{"a": 1, "b": 2}]


def test_agent_cannot_approve_or_read_the_inbox(workspace):
    ws = workspace.open()
    item = ask(ws)
    with pytest.raises(Blocked):
        inbox.approve(ws, AGENT, item)
    with pytest.raises(Blocked):
        inbox.list_items(ws, AGENT)
    assert ws.approvals.consume(item) == "waiting"
