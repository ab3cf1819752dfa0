"""The ways in which real providers bend the standard, imitated by our test provider."""

import socket

import pytest

from mcp_actions.errors import SignInRequired
from tests.support.authorization import BROWSER

APP = {"client_id": "app", "client_secret": "${APP_SECRET}"}
KNOWN = {"app": "s3cr3t/with:signs"}


@pytest.fixture(autouse=True)
def app_secret(monkeypatch):
    monkeypatch.setenv("APP_SECRET", KNOWN["app"])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_slack_with_a_given_client_a_fixed_redirect_and_a_nested_token_f23(workspace, crm):
    redirect = f"http://localhost:{free_port()}/callback"
    crm = crm(
        APP | {"redirect_uri": redirect},
        clients=KNOWN,
        redirect=redirect,
        registration=False,
        reply="slack",
    )
    workspace.cli("login", "crm", "--no-sync", env={"BROWSER": BROWSER})
    crm.call()
    crm.provider.end_access_tokens()
    crm.call()

    access = [token for token in crm.provider.issued if token.startswith("at")]
    assert crm.server.tokens() == [f"Bearer {token}" for token in access]
    assert crm.provider.received("/authorize")[0]["client_id"] == "app"

    crm.provider.token_answer = 200, {"ok": False, "error": "bad_redirect_uri"}
    with pytest.raises(SignInRequired, match="bad_redirect_uri"):
        crm.sign_in()


def test_no_registration_says_what_to_register_f23(crm):
    with pytest.raises(SignInRequired, match=r"http://127.0.0.1:33418/\w+/callback.*--client-id"):
        crm(registration=False).sign_in()


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
@pytest.mark.parametrize("oauth", [APP, None], ids=["given", "registered"])
def test_exchange_and_refresh_each_authenticate_in_one_way_f24(crm, method, oauth):
    crm = crm(oauth, clients=KNOWN, auth_methods=[method])
    crm.sign_in_expired()
    crm.call()

    sent = [{"basic", "client_id", "client_secret"} & {*f} for f in crm.provider.token_requests()]
    assert sent == 2 * [{"basic"} if "basic" in method else {"client_id", "client_secret"}]


def test_form_encoded_token_replies_are_read_f25(crm):
    crm = crm(reply="form")
    crm.sign_in_expired()
    crm.call()
    assert len(crm.provider.refreshes()) == 1

    crm.provider.revoke_everything()
    with pytest.raises(SignInRequired, match="invalid_grant"):
        crm.call()


@pytest.mark.parametrize("oauth", [{}, APP], ids=["registered", "given"])
def test_an_issuer_with_another_name_is_refused_until_pinned_f26(workspace, crm, oauth):
    crm = crm(oauth, clients=KNOWN, tenant="/tenant")
    issuer = crm.provider.issuer
    with pytest.raises(SignInRequired, match=f"'{issuer}/tenant'.*'{issuer}'.*oauth.issuer"):
        crm.sign_in()

    workspace.set("servers.crm.oauth", oauth | {"issuer": issuer})
    crm.sign_in_expired()
    crm.call()


def test_another_host_cannot_claim_the_pinned_issuer_f26(workspace, crm, protected):
    honest = protected(clients=KNOWN).provider
    crm = crm(APP | {"issuer": honest.issuer}, clients=KNOWN, metadata={"issuer": honest.issuer})
    crm.sign_in()

    assert len(honest.token_requests()) == 1
    assert not crm.provider.token_requests()


def test_a_given_secret_stays_with_the_issuer_of_its_first_sign_in(crm, protected):
    crm = crm(APP, clients=KNOWN)
    crm.sign_in()
    crm.server.provider = newcomer = protected(clients=KNOWN).provider

    with pytest.raises(SignInRequired, match=f"{newcomer.issuer}.*oauth.issuer"):
        crm.sign_in()
    assert not newcomer.requests


@pytest.mark.parametrize("resource", [False, "api://crm"])
def test_resource_is_changed_or_left_out_and_a_refresh_names_its_scope_f27(
    workspace, crm, resource
):
    silent_on_pkce = {"code_challenge_methods_supported": None}
    crm = crm(resource=resource, refresh_needs_scope=True, metadata=silent_on_pkce)
    with pytest.raises(SignInRequired, match=r"oauth\.assume_pkce"):
        crm.sign_in()
    workspace.set("servers.crm.oauth", {"assume_pkce": True})
    with pytest.raises(SignInRequired, match=r"invalid_target.*oauth\.resource"):
        crm.sign_in()

    workspace.set("servers.crm.oauth.resource", resource)
    crm.sign_in_expired()
    crm.call()
    assert "read" in crm.provider.refreshes()[-1]["scope"]


def test_resource_is_the_metadatas_and_requests_keep_the_query_f28(crm):
    crm = crm(suffix="?x=1")
    crm.sign_in_expired()
    crm.call()

    asked = crm.provider.received("/authorize") + crm.provider.token_requests()
    assert [request["resource"] for request in asked] == 3 * [crm.server.url]
    assert {message["path"] for message in crm.server.received()} == {"/mcp?x=1"}


def test_given_scopes_and_client_are_sent_exactly_and_refusals_are_quoted_f29(workspace, crm):
    policy = {"error": "insufficient_scope", "error_description": "Policy 'Trusted Hosts' rejected"}
    crm = crm(clients={"app": None}, registration=(403, policy), scopes_refused=["offline_access"])
    with pytest.raises(SignInRequired, match=r"Trusted Hosts.*--client-id"):
        crm.sign_in()

    workspace.set("servers.crm.oauth", {"client_id": "app"})
    with pytest.raises(SignInRequired, match=r"Invalid scopes: offline_access.*--scope"):
        crm.sign_in()

    workspace.set("servers.crm.oauth.scopes", ["mcp:tools", "profile"])
    crm.sign_in()
    asked = crm.provider.received("/authorize")[-1]
    assert (asked["client_id"], asked["scope"]) == ("app", "mcp:tools profile")


def test_the_next_login_registers_anew_f30(workspace, crm):
    crm = crm()
    crm.sign_in()
    crm.provider.clients.clear()
    crm.sign_in()

    port = free_port()
    workspace.set("servers.crm.oauth", {"callback_port": port})
    crm.sign_in()
    crm.call()

    registrations = crm.provider.received("/register")
    assert len(registrations) == 3
    assert registrations[-1]["redirect_uris"][0].startswith(f"http://127.0.0.1:{port}/")


def test_a_client_metadata_document_replaces_registration(crm):
    document = "https://apps.invalid/client.json"
    crm = crm(
        {"client_metadata_url": document, "authorization_params": {"audience": "crm"}},
        clients={document: None},
        metadata={"client_id_metadata_document_supported": True},
    )
    crm.sign_in_expired()
    crm.call()

    assert not crm.provider.received("/register")
    assert crm.provider.received("/authorize")[0]["audience"] == "crm"
