"""What is particular to HTTP and to stdio, and the SDK's own client on both."""

import asyncio
import json
import subprocess
import sys
from contextlib import ExitStack

import httpx
import httpx2
import mcp
import psutil
import pytest
from mcp.client.streamable_http import streamable_http_client

from mcp_actions import limits
from mcp_actions.agents.session import serving
from mcp_actions.caller import PERSON, Caller
from mcp_actions.operations import tokens
from tests.support.gateway import MODERN, HttpAgent, only, text_of
from tests.support.scripted import tool, wait_until

OPEN = {"agents": True, "default": "allow"}


@only("http-legacy", "http-modern")
@pytest.mark.parametrize("own", [{}, {"Authorization": "Bearer ${CRM_KEY}"}])
def test_the_clients_credentials_never_reach_an_upstream_f34(
    workspace, scripted, connect, monkeypatch, own
):
    monkeypatch.setenv("CRM_KEY", "the-upstreams-own")
    server = scripted([tool("echo")], "http")
    workspace.add("crm", server, **OPEN, headers=own)
    workspace.sync()
    agent = connect(headers={"cookie": "session=private", "x-api-key": "private"})

    agent.call("crm__echo")

    token = agent.http.headers["authorization"].removeprefix("Bearer ")
    everything = json.dumps(server.log())
    assert token not in everything and "private" not in everything
    [call] = server.received("tools/call")
    assert call["headers"].get("authorization") == ("Bearer the-upstreams-own" if own else None)


@only("http-legacy", "http-modern")
def test_an_answer_is_a_stream_only_when_it_must_be(workspace, scripted, connect):
    workspace.add("crm", scripted([tool("slow", does={"progress": 1})]), **OPEN)
    workspace.sync()
    agent = connect(server="crm")

    agent.call("slow")
    agent.request("tools/call", name="slow", _meta={"progressToken": 1})

    assert list(agent.content_types.values())[-2:] == ["application/json", "text/event-stream"]


@only("http-legacy")
def test_bad_requests_are_refused_plainly(workspace, connect, monkeypatch):
    agent = connect()
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 1000)
    ping = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'

    def status(content=ping, path="", **headers):
        headers = {"content-type": "application/json"} | {
            name.replace("_", "-"): value for name, value in headers.items()
        }
        return agent.http.post(agent.url + path, content=content, headers=headers).status_code

    assert status() == status(origin=agent.url.removesuffix("/mcp")) == 200
    assert status(authorization="Bearer wrong") == status(authorization="") == 401
    assert status(host="rebound.example") == 421
    assert status(origin="http://other.example") == status(origin="null") == 403
    assert status(origin="http://127.0.0.1:1") == 403
    assert status(b" " * 1001) == status(iter([b" " * 600] * 2)) == 413
    assert status(content_type="text/plain") == 415
    assert status(path="/nobody") == status(mcp_session_id="unknown") == 404
    for malformed in (b"{", b"[]", b"\xff", ping.replace(b"1", b"null"), b'{"jsonrpc": "2.0"}'):
        assert status(malformed) == 400
    assert agent.http.delete(agent.url).status_code == 200
    assert status() == 404


def test_tokens_share_no_session_and_a_revoked_one_loses_its_own(workspace, scripted):
    server = scripted([tool("set", does={"set": True}), tool("get", does={"get": True})])
    workspace.add("memory", server, **OPEN)
    workspace.sync()
    ws = workspace.open()
    keys = {name: tokens.create(ws, PERSON, name, tokens.Grant()) for name in ("ada", "bob")}

    with ExitStack() as stack:
        serve = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "mcp_actions", "serve", "--mcp-http", "--port", "0"],
                env=workspace.environment(),
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        stack.callback(serve.terminate)
        link = next(word for line in serve.stdout for word in line.split() if "http://" in word)
        url = str(httpx.URL(link).copy_with(path="/mcp/memory", query=None, fragment=None))
        ada, bob = (HttpAgent(url, key, "legacy").greet() for key in keys.values())
        stateless_ada = HttpAgent(url, keys["ada"], "modern")
        for agent in (ada, bob, stateless_ada):
            stack.callback(agent.close)

        ada.call("set", who="ada")
        assert "ada" in text_of(stateless_ada.call("get"))
        assert "ada" not in text_of(bob.call("get"))
        borrowed = {"mcp-session-id": ada.http.headers["mcp-session-id"]}
        assert bob.http.get(url, headers=borrowed).status_code == 404

        adas, _, bobs = (call["pid"] for call in server.received("tools/call"))
        tokens.revoke(ws, PERSON, "ada")
        wait_until(lambda: not psutil.pid_exists(adas))
        assert ada.http.get(url).status_code == 401
        assert psutil.pid_exists(bobs) and not bob.call("get").get("isError")


@only("stdio-legacy")
def test_stdio_survives_noise_and_leaves_no_process(workspace, scripted, connect):
    server = scripted([tool("echo")])
    workspace.add("crm", server, **OPEN)
    workspace.sync()
    agent = connect()

    for noise in (b"", b"\xff\xfe", b"[1]", b'{"jsonrpc": "2.0"}'):
        agent.write(noise)
    assert not agent.call("crm__echo").get("isError")
    agent.close()

    assert not psutil.pid_exists(server.received("tools/call")[0]["pid"])


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_sdks_client_works(workspace, scripted, transport, mode):
    server = scripted([tool("post", {"text": "string"})], prompts=[{"name": "hi", "text": "Hi"}])
    workspace.add("chat", server, agents=True)
    workspace.sync()

    async def approve(context, params):
        return mcp.types.ElicitResult(action="accept", content={"approve": True})

    async def use(target):
        async with mcp.Client(target, mode=mode, elicitation_callback=approve) as client:
            assert (client.protocol_version == "2026-07-28") == (mode == "auto")
            assert [each.name for each in (await client.list_tools()).tools] == ["chat__post"]
            assert (await client.get_prompt("chat__hi")).messages[0].content.text == "Hi"
            return await client.call_tool("chat__post", {"text": "hello"})

    async def over_http(session):
        async with httpx2.AsyncClient(headers=session.headers, trust_env=False) as http:
            return await use(streamable_http_client(session.url, http_client=http))

    if transport == "stdio":
        command = {"command": sys.executable, "args": ["-m", "mcp_actions", "gateway"]}
        result = asyncio.run(use(mcp.StdioServerParameters(**command, env=workspace.environment())))
    else:
        with serving(workspace.open(), Caller()) as session:
            result = asyncio.run(over_http(session))

    assert result.structured_content == {"text": "hello"}
    assert len(server.calls()) == 1


def test_requests_from_a_file_are_answered(workspace):
    envelope = {
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    requests = workspace.root / "requests.jsonl"
    requests.write_text(
        "\r\n".join(
            json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/list", "params": params})
            for number, params in enumerate([[], {"_meta": envelope}])
        )
    )

    with requests.open() as source:
        output = subprocess.check_output(
            [sys.executable, "-m", "mcp_actions", "gateway", "--search"],
            stdin=source,
            env=workspace.environment(),
        )

    malformed, listed = map(json.loads, output.splitlines())
    assert (malformed["id"], malformed["error"]["code"]) == (0, -32600)
    assert len(listed["result"]["tools"]) == 2
