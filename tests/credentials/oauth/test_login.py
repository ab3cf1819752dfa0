"""The `login` and `logout` commands, and the dashboard's way of doing the same."""

import socket
import subprocess
import sys
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from joserfc.jwk import ECKey

from mcp_actions.caller import PERSON, Caller
from mcp_actions.errors import Blocked, InvalidSettings, KeyUnavailable, SignInRequired
from mcp_actions.operations import sign_in as operations
from mcp_actions.store.grants import grants
from tests.support.authorization import BROWSER, approve, login, sign_in
from tests.support.authorization_server import Handler, listen

DASHBOARD = "http://127.0.0.1:8080/oauth"


def query(url):
    return dict(parse_qsl(urlsplit(url).query))


def test_a_401_leads_to_login_which_syncs_and_logout_which_revokes(workspace, protected):
    server = protected([{"name": "search", "inputSchema": {"type": "object"}}])

    added = workspace.cli("add", "crm", "--url", server.url)
    assert "mcp-actions login crm" in added.stdout + added.stderr
    assert "Not signed in" in workspace.cli("list").stdout

    done = login(workspace, "crm", "--paste", env={"COLUMNS": "40", "BROWSER": BROWSER})
    assert "crm: Signed in as ada@example.com." in done.stdout
    assert "def search(" in (workspace.root / "catalog/crm.py").read_text()
    assert "Signed in as ada@example.com" in workspace.cli("list").stdout
    workspace.cli("call", "crm", "search")
    token = server.tokens()[0].removeprefix("Bearer ")

    assert "The service revoked the grant" in workspace.cli("logout", "crm").stdout
    assert server.provider.grant_of(token) is None
    assert server.provider.received("/revoke")[0]["token_type_hint"] == "refresh_token"
    assert "Not signed in" in workspace.cli("list").stdout


def test_the_browser_is_opened_and_comes_back_by_itself(workspace, crm):
    crm = crm()
    done = workspace.cli("login", "crm", "--no-sync", env={"BROWSER": BROWSER})

    assert done.stdout.startswith(f"{crm.provider.issuer}/authorize?")
    assert crm.state().text == "Signed in as ada@example.com"
    assert not (workspace.root / "catalog/crm.py").exists()


def test_a_browser_that_does_not_start_falls_back_to_pasting(crm, monkeypatch):
    crm = crm()
    monkeypatch.setenv("BROWSER", "missing")
    monkeypatch.setattr("webbrowser.open", lambda url: False)

    done = operations.login(crm.running, PERSON, "crm", ask=approve, on_browser=lambda link: None)
    assert done.account == "ada@example.com"


def test_with_no_browser_and_nobody_to_paste_it_ends(workspace, crm):
    crm()
    done = login(workspace, "crm", paste=lambda link: "", check=False)
    assert done.returncode == 1
    assert "Nothing was pasted" in done.stderr


@pytest.mark.parametrize(
    "retype",
    [
        lambda url: query(url)["code"],
        lambda url: url.partition("code=")[2].partition("&")[0],
        lambda url: url.partition("?")[2],
        lambda url: url.removeprefix("http://"),
        lambda url: f' "{url[:70]}\r\n{url[70:]}#_=_" \r\n',
    ],
    ids=["code", "encoded code", "query", "no scheme", "wrapped and quoted"],
)
def test_whatever_part_of_the_address_is_pasted(crm, retype):
    crm = crm()
    assert crm.sign_in(lambda link: retype(approve(link))).account == "ada@example.com"


@pytest.mark.parametrize(
    ("retype", "reason"),
    [
        (lambda url: "nonsense", "Code not valid"),
        (lambda url: url.replace("state=", "state=other"), "unknown or expired"),
        (lambda url: url.replace("iss=http", "iss=https"), "iss is not"),
        (lambda url: "http://[", "not a valid URL"),
    ],
)
def test_a_wrong_paste_leaves_the_earlier_sign_in(crm, retype, reason):
    crm = crm()
    crm.sign_in()
    with pytest.raises(SignInRequired, match=reason):
        crm.sign_in(lambda link: retype(approve(link)))

    assert crm.state().status == "signed_in"
    crm.call()


def test_a_person_who_declines_is_told_so(crm):
    crm = crm(deny=True)
    with pytest.raises(SignInRequired, match=r"access_denied.*The user said no"):
        crm.sign_in()


def test_plain_http_off_loopback_opens_and_sends_nothing(workspace, monkeypatch):
    workspace.add("crm", {"url": "http://crm.invalid/mcp"})
    reached = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **_: reached.append(args))

    with pytest.raises(SignInRequired, match="needs https, or http on this machine"):
        operations.login(
            workspace.open(), PERSON, "crm", ask=reached.append, on_browser=reached.append
        )
    assert not reached


@pytest.mark.parametrize("link", ["http://login.invalid/authorize", "file:///etc/hostname"])
def test_an_unsafe_sign_in_page_is_not_opened(crm, link):
    crm = crm(metadata={"authorization_endpoint": link})
    with pytest.raises(SignInRequired, match=r"(?i)https"):
        crm.sign_in(ask=pytest.fail)


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"command": "true"}, "runs as a program"),
        ({"url": "http://127.0.0.1/", "headers": {"authorization": "x"}}, "Authorization header"),
    ],
)
def test_a_server_that_cannot_use_a_sign_in_says_why(workspace, entry, reason):
    workspace.add("crm", entry)
    with pytest.raises(InvalidSettings, match=reason):
        sign_in(workspace, "crm")
    assert not operations.logout(workspace.open(), PERSON, "crm").was_signed_in


@pytest.mark.parametrize(
    "claims", [{"iss": "https://other.invalid"}, {"aud": "another-app"}, {"exp": 1}, None]
)
def test_an_id_token_that_does_not_hold_up_names_nobody(crm, claims):
    crm = crm(id_claims=claims)
    if claims is None:
        crm.provider.key = ECKey.generate_key("P-256")

    assert crm.sign_in().text == "Signed in"
    assert any(token.startswith("ey") for token in crm.provider.issued)


def test_the_dashboard_finishes_by_state_in_another_process(workspace, crm):
    crm = crm(oauth={"client_id": "app", "scopes": ["openid"]}, clients={"app": None})
    started = operations.start(workspace.open(), PERSON, "crm", DASHBOARD)
    back = approve(started.link)
    assert back.startswith(f"{DASHBOARD}/") and not started.paste

    for _reload in range(2):
        done = operations.finish(workspace.open(), PERSON, back)
        assert (done.server, done.text) == ("crm", "Signed in as ada@example.com")
    assert len(crm.provider.token_requests()) == 1

    with pytest.raises(SignInRequired, match="unknown or has expired"):
        operations.finish(workspace.open(), PERSON, back.replace("state=", "state=x"))


def test_the_dashboard_asks_for_a_paste_when_the_redirect_is_fixed(workspace, crm):
    crm(oauth={"redirect_uri": "https://apps.invalid/done"})
    started = operations.start(workspace.open(), PERSON, "crm", DASHBOARD)

    assert started.paste
    assert operations.finish(workspace.open(), PERSON, approve(started.link)).account


def test_only_an_admin_signs_in_or_out(crm):
    ws, agent = crm().running, Caller()
    for attempt in (
        lambda: operations.login(ws, agent, "crm", ask=approve),
        lambda: operations.start(ws, agent, "crm", DASHBOARD),
        lambda: operations.finish(ws, agent, DASHBOARD),
        lambda: operations.logout(ws, agent, "crm"),
    ):
        with pytest.raises(Blocked):
            attempt()


@pytest.mark.parametrize("trouble", ["no endpoint", "down"])
def test_logout_forgets_also_what_it_cannot_revoke(crm, trouble):
    crm = crm(revocation=trouble != "no endpoint")
    crm.sign_in()
    if trouble == "down":
        crm.provider.stop()

    done = crm.sign_out()
    assert (done.was_signed_in, done.revoked) == (True, False)
    assert "did not confirm" in done.text
    with pytest.raises(SignInRequired):
        crm.call()
    assert not crm.sign_out().was_signed_in


def test_a_taken_callback_port_is_named(crm, monkeypatch):
    monkeypatch.setenv("BROWSER", "any")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ws = crm(oauth={"callback_port": port}).running
        with pytest.raises(SignInRequired, match=rf"{port}.*--paste"):
            operations.login(ws, PERSON, "crm", ask=pytest.fail, on_browser=httpx.get)


@pytest.mark.parametrize(
    "keys", ['{"keys": ["x"]}', '{"keys": [{"kty": []}]}', "7", "[" * 100_000], ids=len
)
def test_keys_that_make_no_sense_name_nobody(crm, keys):
    class Keys(Handler):
        def do_GET(self):
            self.answer(200, keys, "application/json")

    with listen(Keys) as elsewhere:
        crm = crm(metadata={"jwks_uri": f"http://127.0.0.1:{elsewhere.server_port}/"})
        assert crm.sign_in().text == "Signed in"
        elsewhere.shutdown()


def test_a_variable_that_the_url_has_to_encode_still_shows_the_sign_in(crm, monkeypatch):
    monkeypatch.setenv("CRM_TEAM", "sales/emea")
    crm = crm({"scopes": ["read"]}, suffix="?team=${CRM_TEAM}")
    assert crm.sign_in().text == "Signed in"
    monkeypatch.setenv("CRM_TEAM", "another")
    assert crm.state().text == "Not signed in"


def test_logout_clears_a_damaged_grant(crm):
    crm = crm()
    crm.sign_in()
    with crm.running.store.transaction() as connection:
        connection.execute(grants.update().values(value=b"damaged"))
    with pytest.raises(KeyUnavailable, match="`mcp-actions logout crm`"):
        crm.call()

    assert "did not confirm" in crm.sign_out().text
    crm.sign_in()
    crm.call()


def test_a_browser_command_that_cannot_be_read_falls_back_to_a_paste(workspace, crm):
    crm = crm()
    command = [sys.executable, "-m", "mcp_actions", "login", "crm"]
    env = workspace.environment({"BROWSER": "no-such-browser 'unclosed %s"})
    done = subprocess.run(command, env=env, input="\n", capture_output=True, text=True, timeout=30)
    assert "Nothing was pasted" in done.stderr and "Traceback" not in done.stderr
