"""`serve` and `token`, as commands."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager

import pytest

from mcp_actions import loop
from mcp_actions.caller import PERSON
from mcp_actions.errors import NameInUse, NotFound, StoreUnavailable
from mcp_actions.operations import tokens
from mcp_actions.web import server as web_server
from tests.support.dashboard import Site, error_of, http_client
from tests.support.gateway import HttpAgent, approving
from tests.support.scripted import tool


@contextmanager
def serve(workspace, *options):
    command = [sys.executable, "-m", "mcp_actions", "serve", "--port", "0", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=workspace.environment(), **pipes) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGTERM)
            _, stderr = process.communicate(timeout=60)
    assert "Traceback" not in stderr, stderr
    assert process.returncode == 128 + signal.SIGTERM


def test_a_token_works_at_once_and_stops_within_a_second(workspace, scripted, home):
    server = scripted([tool("set", does={"set": True}), tool("get", does={"get": True})])
    workspace.add("kv", server, agents=True, default="allow")
    workspace.sync()
    other = tokens.create(workspace.open(), PERSON, "other", tokens.Grant())
    with serve(workspace, "--mcp-http") as link:
        url = link.partition("/login")[0]
        token = workspace.cli("token", "create", "bot", "--no-ask").stdout.removesuffix("\n")
        with (
            closing(HttpAgent(f"{url}/mcp", token, "legacy").greet()) as agent,
            closing(HttpAgent(f"{url}/mcp", other, "modern").greet()) as stranger,
            http_client(url, token) as rest,
        ):
            agent.call("kv__set", value=1)
            assert agent.call("kv__get")["structuredContent"] == {"value": 1}
            assert stranger.call("kv__get").get("structuredContent") != {"value": 1}

            listed = workspace.cli("token", "list", "--json").stdout
            assert json.loads(listed)[0]["grant"].items() >= {("no_ask", True), ("context", "http")}
            assert token not in listed
            assert not any(token.encode() in f.read_bytes() for f in home.glob("store*"))

            workspace.cli("token", "revoke", "bot")
            time.sleep(1)
            assert rest.get("/api/tools").status_code == rest.post("/mcp").status_code == 401
            assert "kv__get" in stranger.tools()


def test_only_the_given_host_names_are_served_and_mcp_is_off(workspace):
    with (
        serve(workspace, "--host", "localhost", "--allow-host", "proxy.example") as link,
        http_client(link.partition("/login")[0]) as browser,
    ):
        assert "No servers yet" in browser.get(link, follow_redirects=True).text
        assert error_of(browser.get("/mcp")) == (404, "not_found")
        assert browser.get("/healthz", headers={"host": "proxy.example"}).status_code == 200
        assert browser.get("/healthz", headers={"host": "other.example"}).status_code == 421
        for origin in ("http://localhost:1", "https://other.example"):
            assert browser.get("/healthz", headers={"origin": origin}).status_code == 403


def test_hosts_and_origins_are_checked_when_every_address_is_served(workspace, monkeypatch):
    listen = web_server._listen
    monkeypatch.setattr(web_server, "_listen", lambda host, port: listen("127.0.0.1", port))
    ws = workspace.open()
    token = tokens.create(ws, PERSON, "bot", tokens.Grant())
    with web_server.serving(ws, "0.0.0.0", 0, mcp_http=True, hosts=["proxy.example"]) as running:
        client = http_client(running.url.replace("0.0.0.0", "127.0.0.1"), token)
        for host, origin, refused in [
            ("192.0.2.7:8080", "http://192.0.2.7:8080", None),
            ("proxy.example", "https://proxy.example", None),
            ("other.example:8080", "http://other.example:8080", "unknown_host"),
            ("192.0.2.7:8080", "http://192.0.2.7:9090", "foreign_origin"),
            ("192.0.2.7:8080", "http://0.0.0.0:8080", "foreign_origin"),
            ("proxy.example", "null", "foreign_origin"),
        ]:
            for path in ("/api/tools", "/login", "/mcp"):
                answer = client.get(path, headers={"host": host, "origin": origin})
                assert (error_of(answer)[1] if answer.status_code > 400 else None) == refused
        client.close()


def test_search_stands_in_for_the_list_on_http_too(workspace):
    token = tokens.create(workspace.open(), PERSON, "bot", tokens.Grant())
    with (
        serve(workspace, "--mcp-http", "--search") as link,
        closing(HttpAgent(link.partition("/login")[0] + "/mcp", token, "modern")) as agent,
    ):
        assert agent.tools().keys() == {"search_tools", "execute_tool"}


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_bearer_of_a_token_cannot_approve_its_own_call(workspace, scripted, era):
    workspace.set("inbox.approval_wait", 0)
    program = scripted([tool("search")]).entry
    with ExitStack() as stack:
        site = Site(workspace, stack, mcp_http=True)
        agent = HttpAgent(f"{site.url}/mcp", site.token("bot"), era, answer=approving)
        stack.enter_context(closing(agent)).greet()
        assert agent.call("actions__create_server", name="mine", **program)["isError"]
        assert not site.ws.registry.servers and not agent.questions

        [item] = site.ws.inbox.open_items()
        site.client(site.token("admin", admin=True)).post(f"/api/inbox/{item.id}/approve")
        agent.call("actions__create_server", name="mine", **program)
        assert list(site.ws.registry.servers) == ["mine"]


def test_a_port_in_use_is_named(workspace):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = workspace.cli("serve", "--port", port, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"Port {port} is in use" in done.stderr


def test_a_token_is_not_replaced_and_names_only_what_exists(each_database, workspace):
    ws = workspace.open()
    tokens.create(ws, PERSON, "bot", tokens.Grant())
    with pytest.raises(NameInUse):
        tokens.create(ws, PERSON, "bot", tokens.Grant(admin=True))
    with pytest.raises(NotFound, match="persona"):
        tokens.create(ws, PERSON, "new", tokens.Grant(persona="nobody"))
    with pytest.raises(NotFound, match='Did you mean "bot"'):
        tokens.revoke(ws, PERSON, "bots")
    with pytest.raises(NotFound):
        tokens.revoke(ws, PERSON, "\0")
    assert [token.grant for token in tokens.list_tokens(ws, PERSON)] == [tokens.Grant()]


def test_a_known_token_is_checked_from_memory_but_not_for_long(workspace, monkeypatch):
    ws = workspace.open()
    token = tokens.create(ws, PERSON, "bot", tokens.Grant())
    verifier = tokens.Verifier(ws)
    assert loop.run(verifier.caller(token)).name == "bot"

    def unreachable():
        raise StoreUnavailable("down")

    monkeypatch.setattr(ws.store, "read", unreachable)
    monkeypatch.setattr(tokens, "TRUSTED_FOR", 600)
    assert loop.run(verifier.caller(token)).name == "bot"
    monkeypatch.setattr(tokens, "TRUSTED_FOR", 0)
    with pytest.raises(StoreUnavailable):
        loop.run(verifier.caller(token))
