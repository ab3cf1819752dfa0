import json

import httpx
import pytest
from prefect import flow, task
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.flow_runs import resume_flow_run
from prefect.input import read_flow_run_input
from prefect.runtime import flow_run

from mcp_actions import Blocked
from tests.support.scripted import tool, wait_until

ASK = {"default": "ask"}
PAY = tool("pay", {"to": "string"})


def waiting(workspace, count):
    inbox = workspace.open().inbox
    return wait_until(lambda: len(items := inbox.open_items()) == count and items)


def form():
    with get_client(sync_client=True) as client:
        keys = client.read_flow_run(flow_run.id).state.state_details.run_input_keyset
    return keys and read_flow_run_input(keys["description"])


def test_one_approval_covers_one_call_under_map(scripted, connect, workspace, in_prefect):
    server = scripted([PAY])
    app = connect(server, workflows=ASK)

    @flow
    def paying():
        futures = app.pay.map(to=["landlord"] * 2)
        first, second = waiting(workspace, 2)
        assert "landlord" in workspace.cli("inbox").stdout
        workspace.cli("inbox", "approve", first.id)
        wait_until(server.calls)
        workspace.cli("inbox", "deny", second.id)
        return sorted(type(each).__name__ for each in futures.result(raise_on_failure=False))

    assert paying() == ["Blocked", "Result"]
    assert len(server.calls()) == 1


@pytest.mark.parametrize("approve", [True, False])
def test_a_person_answers_in_prefect(scripted, connect, workspace, in_prefect, approve):
    server = scripted([PAY])
    app = connect(server, workflows=ASK)

    @flow
    def paying():
        future = app.pay.submit(to="``` [x](y)")
        assert '    "to": "``` [x](y)"' in wait_until(form)
        resume_flow_run(flow_run.id, run_input={"approve": approve})
        return isinstance(future.result(raise_on_failure=False), Blocked)

    assert paying() is not approve
    assert len(server.calls()) == approve
    assert workspace.open().inbox.open_items() == []


def test_a_retry_does_not_ask_again_for_a_write_that_was_done(
    scripted, connect, workspace, in_prefect
):
    server = scripted([PAY])
    app = connect(server, workflows=ASK)

    @flow(retries=1)
    def paying():
        future = app.pay.submit(to="landlord")
        if flow_run.run_count == 1:
            workspace.cli("inbox", "approve", waiting(workspace, 1)[0].id)
            future.result()
            raise RuntimeError
        return future.result().replayed

    assert paying() is True
    assert len(server.calls()) == 1


def test_an_unanswered_approval_blocks_the_call(scripted, connect, workspace, in_prefect):
    server = scripted([PAY])
    app = connect(server, workflows=ASK)
    workspace.set("inbox.flow_approval_wait", 1)
    with pytest.raises(Blocked, match="Nobody approved"):
        flow(lambda: app.pay(to="landlord"))()
    assert server.calls() == []
    assert workspace.open().inbox.open_items() == []


def test_outside_a_flow_the_call_is_approved_and_made_again(scripted, connect, workspace):
    server = scripted([PAY])
    app = connect(server, workflows=ASK)
    with pytest.raises(Blocked, match="inbox approve"):
        app.pay(to="landlord")
    (item,) = json.loads(workspace.cli("inbox", "--json").stdout)
    workspace.cli("inbox", "approve", item["id"])
    app.pay(to="landlord")
    with pytest.raises(Blocked):
        app.pay(to="landlord")
    assert len(server.calls()) == 1


def test_what_was_approved_is_sent_though_prefect_is_away_and_the_dict_changes(
    scripted, connect, workspace, in_prefect, monkeypatch
):
    server = scripted([tool("pay", {"order": "object"})])
    app = connect(server, workflows=ASK)
    order, attempts = {"to": "landlord"}, []

    def away(*_args, **_options):
        attempts.append(1)
        raise httpx.ConnectError("Prefect is restarting")

    @flow
    def paying():
        with monkeypatch.context() as patch:
            patch.setattr(SyncPrefectClient, "set_flow_run_state", away)
            future = task(lambda: app.pay(order=order)).submit()
            wait_until(lambda: len(attempts) > 1, 10)
            order["to"] = "someone else"
            workspace.open().approvals.answer(waiting(workspace, 1)[0].id, True, "test")
            future.result()

    paying()
    assert server.calls()[0]["arguments"] == {"order": {"to": "landlord"}}


def test_a_run_that_fails_stops_asking(scripted, connect, workspace, in_prefect):
    server = scripted([PAY])
    app = connect(server, workflows=ASK)
    workspace.set("inbox.flow_approval_wait", 20)
    futures = []

    @flow
    def failing():
        futures.extend(app.pay.map(to=["landlord", "plumber"]))
        waiting(workspace, 2)
        raise RuntimeError

    assert failing(return_state=True).is_failed()
    assert ["not approved" in future.state.message for future in futures] == [True, True]
    assert workspace.open().inbox.open_items() == []


def test_prefects_form_masks_a_secret_of_a_server_not_yet_connected(
    scripted, connect, workspace, in_prefect, monkeypatch
):
    app = connect(scripted([PAY]), workflows=ASK)
    monkeypatch.setenv("BANK_TOKEN", "never-seen-before")
    workspace.set("servers.app.env", {"TOKEN": "${BANK_TOKEN}"})

    @flow
    def paying():
        app.pay.submit(to="never-seen-before")
        return wait_until(form)

    assert '"to": "***"' in paying()
