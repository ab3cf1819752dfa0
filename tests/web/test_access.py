import re
import time

import pytest
from fastapi.routing import iter_route_contexts

from mcp_actions.caller import PERSON
from mcp_actions.operations import tokens
from mcp_actions.web import app, browsers
from tests.support.dashboard import Forms, error_of
from tests.support.scripted import tool

WITHOUT_A_CREDENTIAL = {
    ("GET", "/healthz"),
    ("GET", "/login"),
    ("POST", "/login"),
    ("GET", "/oauth/{issuer}/callback"),
}
FOR_ANY_TOKEN = {
    ("GET", "/openapi.json"),
    ("GET", "/metrics"),
    ("GET", "/api/tools"),
    ("GET", "/api/log"),
    ("POST", "/api/servers/{name}/call"),
    ("POST", "/logout"),
}


@pytest.fixture
def routes(site, workspace, scripted):
    """Each method and path of the app, with an address that names things which exist."""
    server = scripted([tool("post")])
    workspace.add("chat", server, agents=True)
    item = site.ws.approvals.request(PERSON, "chat", "post", {})
    names = {"id": item, "party": "agents", "answer": "dismiss"}
    before = workspace.registry_path.read_bytes()
    found = {
        (method, route.path): re.sub(r"{(\w+)}", lambda m: names.get(m[1], "chat"), route.path)
        for route in iter_route_contexts(app.build(site.ws, None, None).routes)
        for method in set(route.methods or ()) - {"HEAD"}
    }
    assert len(found) > 70
    assert found.keys() >= WITHOUT_A_CREDENTIAL | FOR_ANY_TOKEN
    yield found
    assert workspace.registry_path.read_bytes() == before
    assert server.starts() == 0
    assert site.ws.approvals.consume(item) == "waiting"


def passing(client, routes, refusal):
    return {
        (method, path)
        for (method, path), address in routes.items()
        if client.request(method, address, json={}).status_code != refusal
    }


@pytest.mark.parametrize("token", [None, "mcpa_made_up"])
def test_every_route_needs_a_credential(site, routes, token):
    # Posting no token to the sign-in form is a 401 too.
    assert passing(site.client(token), routes, 401) == WITHOUT_A_CREDENTIAL - {("POST", "/login")}


def test_an_agents_token_manages_nothing_on_any_route(site, routes):
    agent = site.client(site.token("bot"))
    assert passing(agent, routes, 403) == WITHOUT_A_CREDENTIAL | FOR_ANY_TOKEN


def test_a_cookie_alone_changes_nothing_on_any_route(forms, routes):
    changing = {key: address for key, address in routes.items() if key[0] != "GET"}
    assert passing(forms.client, changing, 403) == {("POST", "/login")}


def test_the_cookie_does_not_lead_to_the_csrf_token(forms, routes):
    """Browsers also send the cookie to every other port of the host."""
    for address in (
        "/login?code=guess",
        *(to for (method, _), to in routes.items() if method == "GET"),
    ):
        answer = forms.client.get(address)
        assert forms.csrf not in f"{answer.headers.items()}{answer.text}"


def test_the_csrf_token_lets_a_cookie_use_the_api(forms):
    answer = forms.client.put(
        "/api/secrets/a", json={"value": "v"}, headers={"x-csrf-token": forms.csrf}
    )
    assert answer.status_code == 200


def test_the_link_signs_in_one_browser(site):
    first, second = site.client(), site.client()
    cookie = first.get(site.link).headers["set-cookie"].lower()
    assert "httponly" in cookie
    assert "samesite=lax" in cookie
    assert second.get(site.link).status_code == second.get("/servers").status_code == 401
    assert first.get(site.link, follow_redirects=True).url.path == "/servers"


def test_a_wrong_code_does_not_spend_the_link(site):
    assert site.client().get("/login?code=é").status_code == 401
    assert site.client().get(site.link).status_code == 303


def test_an_old_link_is_refused(monkeypatch):
    monkeypatch.setattr(browsers, "LINK_VALID_FOR", 0)
    known = browsers.Browsers()
    assert not known.redeem(known.code)


def test_leaving_ends_the_cookie_on_the_server(site, forms):
    copy = site.client()
    copy.cookies.update(forms.client.cookies)
    assert forms.press("/logout").url.path == "/login"
    assert copy.get("/servers").status_code == 401


def test_only_an_admin_token_signs_a_browser_in_and_only_until_revoked(site):
    browser = Forms(site.client())
    assert "token" in browser.press("/login", {"token": site.token("bot")}).mistakes
    assert browser.press("/login", {"token": site.token("me", admin=True)}).url.path == "/servers"
    tokens.revoke(site.ws, PERSON, "me")
    time.sleep(1)
    assert browser.open("/servers").status == 401


def test_a_stranger_cannot_post_much(site):
    assert site.client().post("/login", data={"token": "x" * 5000}).status_code == 413


def test_host_and_origin_are_checked(site, api):
    for path in ("/healthz", "/servers", "/api/config/mcps", "/static/style.css"):
        assert api.get(path, headers={"origin": site.url}).status_code == 200
        assert error_of(api.get(path, headers={"host": "other.example"})) == (421, "unknown_host")
        for origin in ("https://other.example", "http://127.0.0.1:1", "null"):
            assert error_of(api.get(path, headers={"origin": origin})) == (403, "foreign_origin")


def test_every_answer_has_the_strict_policy_and_is_not_stored(api):
    for path in ("/login", "/servers", "/nowhere", "/api/config/mcps"):
        headers = api.get(path).headers
        assert headers["content-security-policy"].startswith(
            "default-src 'none'; script-src 'self';"
        )
        assert "unsafe" not in headers["content-security-policy"]
        assert headers["cache-control"] == "no-store"


def test_a_button_never_leads_to_another_site(site, forms, workspace):
    workspace.add("a", {"command": "unused"})
    csrf = {"csrf": forms.csrf}
    for referer in (f"{site.url}//other.example/", "https://other.example/"):
        answer = forms.client.post("/servers/a/disable", data=csrf, headers={"referer": referer})
        assert re.fullmatch(r"/\w.*", answer.headers["location"])
