"""Against an authorization server that we did not write: npm `oidc-provider`."""

import json
import re
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from joserfc.jwk import ECKey

from mcp_actions.errors import SignInRequired
from tests.support import authorization
from tests.support.authorization import login

ROBOT_KEY = ECKey.generate_key("P-256", {"kid": "robot-1"})


class Provider:
    tenant = ""

    def __init__(self, issuer, client):
        self.issuer, self.client = issuer, client

    def about(self, token):
        url = f"{self.issuer}/token/introspection"
        return self.client.post(url, data={"token": token}, auth=("gate", "gate-secret")).json()

    def grant_of(self, token):
        about = self.about(token) if token else {}
        return SimpleNamespace(**about) if about.get("active") else None


@pytest.fixture(scope="module")
def oidc(tools):
    script = Path(authorization.__file__).with_name("authorization_oidc.mjs")
    command = [tools / "node/bin/node", script, tools, json.dumps(ROBOT_KEY.as_dict(private=False))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as node, httpx.Client() as client:
        issuer = next(line.split()[1] for line in node.stdout if line.startswith("issuer "))
        yield Provider(issuer, client)


def fill_in_its_pages(link):
    with httpx.Client() as browser:
        response = browser.get(link)
        while "/callback" not in response.headers.get("Location", "").partition("?")[0]:
            if response.is_redirect:
                response = browser.send(response.next_request)
            else:
                prompt = re.search(r'name="prompt" value="(\w+)"', response.text)[1]
                form = {"prompt": prompt, "login": "ada", "password": "any"}
                response = browser.post(response.url, data=form)
        return response.headers["Location"]


def latest_token(crm):
    return crm.server.tokens()[-1].removeprefix("Bearer ")


def test_login_refresh_and_logout(workspace, crm, oidc, monkeypatch):
    crm = crm(provider=oidc)
    done = login(workspace, "crm", "--paste", paste=fill_in_its_pages)
    assert "Signed in as ada@example.com" in done.stdout
    crm.call()
    assert oidc.about(latest_token(crm))["aud"] == crm.server.url

    now = time.time
    for hours in (2, 4):  # the second refresh proves that the rotated token was kept
        monkeypatch.setattr(time, "time", lambda hours=hours: now() + hours * 3600)
        crm.call()
    assert len(set(crm.server.tokens())) == 3

    assert "The service revoked the grant" in workspace.cli("logout", "crm").stdout
    assert not oidc.about(latest_token(crm))["active"]
    with pytest.raises(SignInRequired):
        crm.call()


def test_a_grant_revoked_at_the_provider(crm, oidc):
    crm = crm(provider=oidc)
    crm.sign_in(fill_in_its_pages)
    crm.call()
    form = {"token": latest_token(crm), "client_id": oidc.about(latest_token(crm))["client_id"]}
    httpx.post(f"{oidc.issuer}/token/revocation", data=form).raise_for_status()

    with pytest.raises(SignInRequired, match="invalid_grant"):
        crm.call()
    assert crm.inbox() == ["Sign in to crm again"]
    crm.sign_in(fill_in_its_pages)
    crm.call()


def test_a_machine_account_with_a_private_key(workspace, crm, oidc):
    workspace.open().secrets.set("robot", ROBOT_KEY.as_pem(private=True).decode())
    robot = {"client_id": "robot", "private_key": "${secret:robot}", "key_id": "robot-1"}
    crm = crm({"grant": "client_credentials", "scopes": ["read"], **robot}, provider=oidc)
    crm.call()
    assert oidc.about(latest_token(crm))["client_id"] == "robot"
