"""A sign-in over time: renewed, refused, out of reach, and changed from another process."""

import asyncio
import threading
import time
from contextlib import suppress

import pytest
from sqlalchemy import Engine, event, select

from mcp_actions import loop
from mcp_actions.caller import PERSON
from mcp_actions.calls.records import Call
from mcp_actions.credentials.masking import mask
from mcp_actions.credentials.oauth.bearer import RECHECK_AFTER
from mcp_actions.errors import KeyUnavailable, ServerUnavailable, SignInRequired, StoreUnavailable
from mcp_actions.store.grants import grants
from tests.support.authorization import sign_in
from tests.support.scripted import tool, wait_until

HANDSHAKE = ["server/discover", "initialize", "notifications/initialized"]


@pytest.fixture
def skip_ahead(monkeypatch):
    """Move the wall clock of this process, which the provider shares."""
    real = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: real() + seconds)


def stored(workspace):
    with workspace.open().store.read() as connection:
        return sorted(connection.execute(select(grants)))


@pytest.mark.parametrize(
    ("transport", "era"), [("http", "legacy"), ("http", "modern"), ("sse", "legacy")]
)
def test_a_token_is_renewed_in_the_middle_of_a_run(crm, skip_ahead, transport, era):
    crm = crm(transport=transport, era=era)
    crm.sign_in()
    crm.call()
    skip_ahead(4000)
    crm.call()
    crm.provider.end_access_tokens()
    crm.call()

    assert len(set(crm.server.tokens())) == len(crm.server.calls()) == 3
    assert len(crm.provider.refreshes()) == 2


def test_a_newer_token_that_has_ended_too_is_no_rejection(crm, monkeypatch):
    monkeypatch.setattr("mcp_actions.credentials.oauth.bearer.RECHECK_AFTER", 600)
    crm = crm()
    crm.sign_in()
    crm.call()
    crm.provider.end_access_tokens()
    loop.run(crm.workspace.open().calls.call(Call("crm", "post", {}, PERSON)))
    crm.provider.end_access_tokens()

    crm.call()
    assert (len(crm.server.calls()), crm.state().status) == (3, "signed_in")


def test_calls_side_by_side_share_one_refresh(crm):
    crm = crm()
    crm.sign_in()
    crm.call()
    crm.provider.end_access_tokens()

    async def twenty():
        await asyncio.gather(*(crm.request() for _ in range(20)))

    loop.run(twenty())
    assert (len(crm.server.calls()), len(crm.provider.refreshes())) == (21, 1)


def test_a_slow_renewal_holds_up_no_other_call_while_the_token_is_good(crm, skip_ahead):
    crm = crm()
    crm.sign_in()
    crm.call()
    crm.provider.token_delay = 3
    skip_ahead(3580)
    time.sleep(RECHECK_AFTER)

    renewing = loop.Job(crm.request())
    wait_until(crm.provider.refreshes)
    crm.call()
    renewing.future.result()
    first, meanwhile, renewed = crm.server.tokens()
    assert first == meanwhile != renewed


def test_a_new_process_refreshes_at_the_stored_endpoint_f19(workspace, crm):
    crm = crm(token_path="/oauth/v3/token", token_padding=6000)
    crm.sign_in_expired()
    before = len(crm.provider.requests)
    workspace.cli("call", "crm", "post")

    assert [path for path, _ in crm.provider.requests[before:]] == ["/oauth/v3/token"]
    assert len(crm.server.tokens()[0]) > 6000


@pytest.mark.parametrize(
    "outage",
    [
        (503, {}),
        (500, "Oops"),
        (429, {}),
        (200, "<html>Back soon</html>"),
        (200, {"ok": False, "error": "service_unavailable"}),
    ],
)
def test_an_outage_is_not_a_rejection_however_long_it_lasts_f19(crm, skip_ahead, outage):
    crm = crm()
    crm.sign_in_expired()
    crm.provider.token_answer = outage
    for seconds in (0, 600):
        skip_ahead(seconds)
        with pytest.raises(ServerUnavailable, match="sign-in service of crm is unavailable"):
            loop.run(crm.request())
    assert (crm.state().status, crm.inbox()) == ("signed_in", [])

    crm.provider.token_answer = None
    skip_ahead(700)
    crm.call()


def test_a_revoked_grant_fails_at_once_until_the_next_login_f20(crm, each_database):
    crm = crm()
    crm.sign_in()
    crm.call()
    crm.provider.revoke_everything()

    for _ in range(3):
        with pytest.raises(SignInRequired, match="`mcp-actions login crm`") as refused:
            crm.call("search")
        assert not any(token in str(refused.value) for token in crm.provider.issued)
    assert len(crm.provider.refreshes()) == len(crm.provider.received("/authorize")) == 1
    assert (crm.state().text, crm.inbox()) == ("Sign-in failed", ["Sign in to crm again"])
    assert "is not active" in crm.state().reason

    crm.sign_in()
    assert (crm.state().status, crm.inbox()) == ("signed_in", [])
    crm.call()


def test_a_handshake_that_checks_no_token_does_not_clear_a_failure_f20(crm):
    crm = crm(public=HANDSHAKE)
    crm.sign_in()
    crm.provider.revoke_everything()
    items = set()
    for _ in range(3):
        with pytest.raises(SignInRequired):
            crm.call()
        items |= {item.id for item in crm.running.inbox.open_items()}
    assert len(items) == 1


def test_a_sign_in_without_a_refresh_token_warns_and_then_ends(crm, skip_ahead):
    crm = crm(token_answer=(200, {"access_token": "short-lived", "expires_in": 60}))
    assert "will run out" in crm.sign_in().warning
    skip_ahead(100)
    with pytest.raises(SignInRequired, match="without a refresh token"):
        crm.call()


@pytest.mark.parametrize("header", [None, "Authorization", "X-Key"])
def test_a_credential_of_the_servers_own_is_sent_and_blamed(workspace, scripted, header):
    server = scripted([tool("search")], "http", bearer="another")
    url = server.url if header else server.url.replace("//", "//ada:pw@")
    workspace.add("own", {"url": url, "headers": {header: "Basic YWRhOnB3"} if header else {}})
    ws = workspace.open()
    own = ws.registry.server("own")
    with pytest.raises(SignInRequired, match="header"):
        loop.run(ws.pool.listing(own, PERSON))
    sent = server.events("refused")[0]["headers"]
    assert sent[(header or "authorization").lower()] == "Basic YWRhOnB3"

    server.change(bearer=None)
    loop.run(ws.pool.listing(own, PERSON))
    assert ws.sign_ins.state(own).status == "not_needed"


def test_a_server_that_refuses_new_tokens_is_not_asked_for_ever(crm):
    crm = crm()
    crm.sign_in()
    crm.call()
    crm.server.refuse_all = True
    with pytest.raises(SignInRequired, match="also refused a new access token"):
        crm.call()
    assert (len(crm.provider.refreshes()), crm.state().status) == (2, "failed")

    crm.server.refuse_all = False
    crm.call()
    assert (crm.state().status, crm.inbox()) == ("signed_in", [])


def test_a_refusal_that_a_login_overtook_marks_nothing(crm):
    crm = crm()
    crm.sign_in_expired()
    crm.provider.revoke_everything()
    usual, held = crm.provider.may_answer, threading.Event()
    crm.provider.may_answer = held
    call = loop.Job(crm.request())
    wait_until(crm.provider.refreshes)
    crm.provider.may_answer = usual
    crm.sign_in()
    held.set()

    call.future.result()
    assert (crm.state().status, crm.inbox()) == ("signed_in", [])


def test_a_login_and_a_logout_elsewhere_reach_a_running_process(crm):
    crm = crm(revocation=False, public=HANDSHAKE)
    with pytest.raises(SignInRequired, match="needs a sign-in"):
        crm.call()
    assert (crm.state().text, crm.inbox()) == ("Not signed in", [])

    crm.sign_in()
    crm.call()
    crm.provider.account = "grace@example.com"
    crm.sign_in()

    def caller():
        with suppress(SignInRequired):
            crm.call()
            return crm.provider.grant_of(crm.server.tokens()[-1].split()[1]).account
        return None

    wait_until(lambda: caller() == "grace@example.com", 10)
    crm.sign_out()
    wait_until(lambda: caller() is None, 10)


def test_a_tool_that_needs_more_scopes_gets_them_at_the_next_login(crm):
    crm = crm(needs={"post": "write"})
    crm.sign_in()
    with pytest.raises(SignInRequired, match=r"more permissions for this \(write\)"):
        crm.call("post")
    crm.call("search")
    assert (crm.state().status, crm.inbox()) == ("signed_in", ["Sign in to crm again"])

    crm.sign_in()
    crm.call("post")
    assert {"read", "write"} <= set(crm.provider.received("/authorize")[-1]["scope"].split())
    assert not crm.inbox() and not crm.provider.refreshes()


def test_a_server_cannot_widen_scopes_that_a_person_set(crm):
    crm = crm({"scopes": ["read"]}, needs={"post": "write"})
    crm.sign_in()
    with pytest.raises(SignInRequired, match=r"oauth\.scopes"):
        crm.call("post")
    crm.sign_in()
    assert crm.provider.received("/authorize")[-1]["scope"] == "read"


def test_two_names_are_two_accounts(workspace, crm):
    crm = crm()
    crm.sign_in()
    workspace.add("other", crm.server, oauth=True)
    ws = workspace.open()
    assert ws.sign_ins.state(ws.registry.server("other")).status == "signed_out"

    crm.provider.account = "grace@example.com"
    assert sign_in(workspace, "other").account == "grace@example.com"
    crm.sign_out()
    assert ws.sign_ins.state(ws.registry.server("other")).account == "grace@example.com"


@pytest.mark.parametrize("kept_in", ["registry", "environment", "secret"])
def test_a_token_never_follows_the_name_to_another_address(
    workspace, crm, protected, monkeypatch, kept_in
):
    crm = crm()
    elsewhere = protected(provider=crm.provider)

    def point_at(server):
        url = {"environment": "${CRM_URL}", "secret": "${secret:url}"}.get(kept_in, server.url)
        monkeypatch.setenv("CRM_URL", server.url)
        workspace.open().secrets.set("url", server.url)
        workspace.set("servers.crm.url", url)
        crm.running = workspace.open()

    point_at(crm.server)
    crm.sign_in()
    point_at(elsewhere)
    with pytest.raises(SignInRequired, match="needs a sign-in"):
        crm.call()
    assert {refusal["token"] for refusal in elsewhere.events("refused")} == {""}
    assert crm.state().status == ("signed_in" if kept_in == "secret" else "signed_out")

    point_at(crm.server)
    crm.call()
    assert crm.state().status == "signed_in"
    if kept_in != "registry":
        point_at(elsewhere)
    assert crm.sign_out().revoked
    assert not stored(workspace)


def test_a_wrong_key_is_named_and_changes_nothing(workspace, crm, monkeypatch):
    monkeypatch.setenv("MCP_ACTIONS_KEY", "right" * 8)
    crm = crm()
    crm.sign_in()
    before = stored(workspace)

    monkeypatch.setenv("MCP_ACTIONS_KEY", "wrong" * 8)
    for attempt in (crm.call, crm.sign_in, crm.sign_out):
        with pytest.raises(KeyUnavailable):
            attempt()
    assert (crm.state().status, crm.inbox(), stored(workspace)) == ("signed_in", [], before)

    monkeypatch.setenv("MCP_ACTIONS_KEY", "right" * 8)
    crm.call()


def test_a_refresh_survives_a_key_rotation_in_its_midst(workspace, crm):
    crm = crm()
    crm.sign_in_expired()
    crm.provider.may_answer.clear()
    call = loop.Job(crm.request())
    wait_until(crm.provider.refreshes)
    workspace.open().vault.rotate()
    crm.provider.may_answer.set()
    call.future.result()

    crm.running = workspace.open()
    crm.call()
    assert len(crm.provider.refreshes()) == 1


def test_a_running_process_outlasts_a_database_outage(crm, postgres_url, monkeypatch):
    monkeypatch.setenv("MCP_ACTIONS_DATABASE_URL", postgres_url)
    crm = crm()
    crm.sign_in()
    crm.call("search")
    with crm.running.store.transaction() as connection:
        connection.exec_driver_sql("ALTER TABLE sign_ins RENAME TO out_of_reach")
    time.sleep(RECHECK_AFTER)
    crm.call("search")

    crm.provider.end_access_tokens()
    with pytest.raises(StoreUnavailable):
        crm.call("search")
    assert not crm.provider.refreshes()


def test_every_token_is_masked_from_then_on(crm):
    crm = crm(auth_methods=["client_secret_post"])
    crm.sign_in_expired()
    crm.call()
    assert {mask(token) for token in crm.provider.issued} == {"***"}


def test_calls_do_not_each_ask_the_database(crm):
    crm = crm()
    crm.sign_in()
    crm.call()
    queries = []

    def count(connection, cursor, statement, *rest):
        if "sign_ins" in statement or "grants" in statement:
            queries.append(statement)

    event.listen(Engine, "before_cursor_execute", count)
    started = time.monotonic()
    for _ in range(100):
        crm.call()
    event.remove(Engine, "before_cursor_execute", count)
    assert len(queries) <= 1 + time.monotonic() - started


def test_a_server_with_no_sign_in_needs_neither_key_nor_database(workspace, scripted, home):
    workspace.add("open", scripted([tool("search")], "http"))
    loaded = workspace.python("""
        import sys
        from mcp_actions import loop
        from mcp_actions.caller import PERSON
        from mcp_actions.workspace import Workspace, find_root

        ws = Workspace(find_root(None))
        server = ws.registry.server("open")
        assert ws.sign_ins.state(server).status == "not_needed"
        assert "mcp" not in sys.modules
        loop.run(ws.pool.listing(server, PERSON))
        print("sqlalchemy" in sys.modules)
    """)
    assert loaded.stdout == "False\n"
    assert not list(home.glob("*.key"))
