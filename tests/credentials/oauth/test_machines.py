"""Grants that need no person."""

import pytest
from joserfc import jwk, jwt

from mcp_actions.errors import InvalidSettings, SignInRequired
from mcp_actions.registry.base import parse
from mcp_actions.registry.oauth import OAuth
from tests.support.authorization_server import EXCHANGE, JWT_BEARER

ROBOT = {"grant": "client_credentials", "client_id": "robot", "client_secret": "${ROBOT_SECRET}"}


def test_client_credentials_need_no_login(crm, monkeypatch):
    monkeypatch.setenv("ROBOT_SECRET", "beep-boop")
    crm = crm(ROBOT | {"scopes": ["read"]}, clients={"robot": "beep-boop"})
    assert (crm.state().status, crm.state().text) == ("signed_in", "Machine account")

    crm.call()
    crm.call()
    crm.provider.end_access_tokens()
    crm.call()
    assert [form["scope"] for form in crm.provider.token_requests()] == ["read", "read"]
    assert crm.state().text == "Signed in as robot"
    assert crm.sign_out().revoked


def test_a_wrong_secret_fails_the_sign_in_until_it_is_corrected(crm, monkeypatch):
    monkeypatch.setenv("ROBOT_SECRET", "outdated")
    crm = crm(ROBOT, clients={"robot": "beep-boop"})
    with pytest.raises(SignInRequired, match=r"invalid_client.*oauth\.client_id"):
        crm.call()
    assert (crm.state().text, crm.inbox()) == ("Sign-in failed", ["Sign in to crm again"])

    monkeypatch.setenv("ROBOT_SECRET", "beep-boop")
    crm.sign_in(ask=pytest.fail)
    crm.call()
    assert not crm.inbox()


def test_a_workloads_own_jwt_is_the_grant(crm, monkeypatch):
    monkeypatch.setenv("WORKLOAD_JWT", "signed.by.cluster")
    crm = crm({"grant": "jwt_bearer", "assertion": "${WORKLOAD_JWT}"})
    crm.provider.assertions.add("signed.by.cluster")
    crm.call()
    assert len(crm.provider.token_requests(JWT_BEARER)) == 1


def test_a_company_token_is_exchanged_for_the_servers(crm, protected, monkeypatch):
    company = protected(clients={"desk": None}).provider
    monkeypatch.setenv("COMPANY_TOKEN", "from.the.company")
    exchange = {
        "token_url": f"{company.issuer}/token",
        "client_id": "desk",
        "subject_token": "${COMPANY_TOKEN}",
    }
    crm = crm({"grant": "token_exchange", "client_id": "app", "exchange": exchange})
    crm.provider.assertions = company.assertions
    with pytest.raises(SignInRequired, match=r"refused the token exchange.*not trusted"):
        crm.sign_in()

    company.assertions.add("from.the.company")
    crm.sign_in()
    crm.call()
    traded = company.token_requests(EXCHANGE)[-1]
    assert (traded["audience"], traded["resource"]) == (crm.provider.issuer, crm.server.url)
    assert "from.the.company" not in repr(crm.provider.requests)


@pytest.mark.parametrize(
    ("kind", "shape", "algorithm"),
    [("RSA", 2048, "RS256"), ("EC", "P-384", "ES384"), ("OKP", "Ed25519", "Ed25519")],
)
def test_a_private_key_signs_as_its_type_suggests(crm, monkeypatch, kind, shape, algorithm):
    key = jwk.generate_key(kind, shape)
    monkeypatch.setenv("PEM", key.as_pem(private=True).decode().replace("\n", "\r\n"))
    oauth = {"grant": "client_credentials", "client_id": "robot", "private_key": "${PEM}"}
    crm = crm(oauth, clients={"robot": None})
    crm.call()

    assertion = crm.provider.token_requests()[0]["client_assertion"]
    claims = jwt.decode(assertion, key, [algorithm]).claims
    assert (claims["sub"], claims["aud"]) == ("robot", crm.provider.issuer)


def test_a_key_that_cannot_sign_is_named_and_not_shown(crm):
    crm = crm({"grant": "client_credentials", "client_id": "robot", "private_key": "not-a-key"})
    with pytest.raises(InvalidSettings, match="private_key must be") as refused:
        crm.call()
    assert "not-a-key" not in str(refused.value)


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"client_secret": "x"}, "client_id"),
        ({"grant": "client_credentials", "client_id": "a"}, "client_secret"),
        ({"grant": "token_exchange"}, "exchange"),
        ({"assertion": "x"}, "assertion"),
        ({"client_id": "a", "client_secret": "x", "private_key": "y"}, "private_key"),
        ({"callback_port": 80, "redirect_uri": "http://localhost:80/"}, "callback_port"),
        ({"issuer": "login.example.com"}, "issuer"),
        ({"scopes": ["read\nwrite"]}, "scopes.0"),
        ({"resource": True}, "resource"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, field):
    with pytest.raises(InvalidSettings) as refused:
        parse(OAuth, settings)
    assert refused.value.field == field
