import asyncio
import logging

import psutil
import pytest

from mcp_actions import loop
from mcp_actions.errors import OutcomeUnknown, ServerUnavailable, SignInRequired
from tests.support.processes import free_port
from tests.support.scripted import tool, wait_until
from tests.upstream.test_stdio import CLIENT

both_transports = pytest.mark.parametrize("transport", ["http", "sse"])


@pytest.mark.parametrize("status", [404, 400])
def test_forgotten_session_is_replaced_and_the_call_resent_once_f12(scripted, connect, status):
    server = scripted([tool("post")], "http", unknown_session_status=status)
    crm = connect(server)
    crm.listing()
    server.restart()
    assert crm.data("post") == {}
    assert (len(server.calls()), len(server.received("initialize"))) == (1, 2)


def test_second_forgotten_session_is_an_error_f12(scripted, connect):
    server = scripted([tool("post", does={"status": 404})], "http")
    with pytest.raises(ServerUnavailable, match="HTTP 404"):
        connect(server).call("post")
    assert (len(server.calls()), len(server.received("initialize"))) == (2, 2)


def test_session_is_ended_on_close(scripted, connect):
    server = scripted([tool("echo")], "http")
    crm = connect(server)
    crm.call("echo")
    crm.close()
    assert server.events("DELETE")[0]["session"] == server.received("tools/call")[0]["session"]


@both_transports
def test_status_tells_whether_a_write_may_have_run_f11(scripted, connect, transport):
    unknown, turned_away = (302, 303, 424, 499, 500, 502, 503, 504), (400, 403, 413, 429)
    tools = [tool(str(status), does={"status": status}) for status in (*unknown, *turned_away)]
    server = scripted(tools, transport)
    crm = connect(server)
    for statuses, error in ((unknown, OutcomeUnknown), (turned_away, ServerUnavailable)):
        for status in statuses:
            with pytest.raises(error, match=f"HTTP {status}"):
                crm.call(str(status))
    assert len(server.calls()) == len(tools)


def test_accepted_without_an_answer_is_an_unknown_outcome(scripted, connect):
    with pytest.raises(OutcomeUnknown, match="HTTP 202"):
        connect(scripted([tool("post", does={"status": 202})], "http")).call("post")


@pytest.mark.parametrize(
    ("header", "seconds"), [(7, 7), (None, 1), ("soon", 1), ("Wed, 21 Oct 2015 07:28:00 GMT", 0)]
)
def test_rate_limit_says_how_long_to_wait(scripted, connect, header, seconds):
    crm = connect(scripted([tool("post", does={"status": 429, "retry_after": header})], "http"))
    with pytest.raises(ServerUnavailable) as raised:
        crm.call("post")
    assert (raised.value.retry_after, raised.value.retryable) == (seconds, True)


@both_transports
def test_write_to_a_stopped_server_provably_did_not_run_f11(scripted, connect, transport):
    server = scripted([tool("post")], transport)
    crm = connect(server)
    crm.listing()
    server.stop()
    with pytest.raises(ServerUnavailable, match=r"cannot be reached at 127\.0\.0\.1"):
        crm.call("post")
    server.start()
    assert crm.data("post") == {}
    assert len(server.calls()) == 1


def test_socket_that_the_server_closed_while_idle_is_not_written_to_f11(scripted, connect):
    server = scripted([tool("post")], "http", era="modern")
    crm = connect(server)
    crm.call("post")
    server.restart()
    crm.call("post")
    assert len(server.calls()) == 2


@pytest.mark.parametrize("answers", ["json", "sse"])
def test_calls_reuse_their_socket(scripted, connect, answers):
    server = scripted([tool("echo")], "http", answers=answers)
    crm = connect(server)
    for _ in range(20):
        crm.call("echo")
    assert len({call["port"] for call in server.received("tools/call")}) < 10


async def all_at_once(crm, name, count):
    return await asyncio.gather(*(crm.request(name, {"n": n}) for n in range(count)))


def test_crowd_gets_its_own_answers_and_leaves_no_sockets_open(scripted, connect):
    server = scripted([tool("echo")], "http", era="modern")
    crm = connect(server)
    answers = loop.run(all_at_once(crm, "echo", 200))
    assert [answer["structuredContent"] for answer in answers] == [{"n": n} for n in range(200)]

    def sockets():
        ours = psutil.Process().net_connections()
        return [each for each in ours if each.raddr and each.raddr.port == server.port]

    wait_until(lambda: not sockets())
    assert crm.data("echo") == {}


def test_cookie_of_a_load_balancer_is_sent_on_every_socket(scripted, connect):
    sticky = {"status": 403, "headers": {"Set-Cookie": "node=7"}}
    server = scripted([tool("first", does=sticky), tool("echo")], "http")
    crm = connect(server)
    with pytest.raises(ServerUnavailable):
        crm.call("first")
    loop.run(all_at_once(crm, "echo", 10))
    assert [call["headers"]["cookie"] for call in server.received("tools/call")[1:]] == [
        "node=7"
    ] * 10


def test_url_alone_finds_the_old_transport_unless_it_is_pinned(scripted, connect):
    server = scripted([tool("echo")], "sse")
    assert connect(server).data("echo") == {}
    with pytest.raises(ServerUnavailable, match="HTTP 405"):
        connect(server, transport="streamable").call("echo")
    refused = len(server.events("refused"))
    assert connect(server, transport="sse").data("echo") == {}
    assert len(server.events("refused")) == refused


def test_wrong_address_is_explained(scripted, connect):
    with pytest.raises(ServerUnavailable, match="HTTP 404 Not Found") as raised:
        connect(scripted([], "http", status=404)).listing()
    assert not raised.value.retryable


@pytest.mark.parametrize("does", [{"status": 500}, {"drop": True}])
def test_old_server_that_fails_on_the_probe_still_connects(scripted, connect, does):
    server = scripted([tool("echo")], "http", on={"server/discover": does})
    assert connect(server).data("echo") == {}


def test_redirect_within_the_origin_is_followed(scripted, connect):
    server = scripted([tool("post")], "http", redirect="/mcp/")
    assert connect(server).data("post") == {}
    assert len(server.calls()) == 1


@both_transports
def test_credentials_never_follow_a_redirect_to_another_origin(scripted, connect, transport):
    elsewhere = scripted([tool("echo")], transport)
    server = scripted([], transport, redirect=elsewhere.url)
    pinned = "sse" if transport == "sse" else "auto"
    with pytest.raises(ServerUnavailable, match=f"{elsewhere.port}.* not followed"):
        connect(server, headers={"X-Key": "k"}, transport=pinned).call("echo")
    assert [entry["event"] for entry in elsewhere.log()] == ["start"]


def test_credentials_never_go_to_an_endpoint_on_another_origin(scripted, connect):
    elsewhere = scripted([], "sse")
    with pytest.raises(ServerUnavailable, match="another origin"):
        connect(scripted([], "sse", endpoint=elsewhere.url), headers={"X-Key": "k"}).listing()
    assert [entry["event"] for entry in elsewhere.log()] == ["start"]


@both_transports
def test_401_asks_for_a_sign_in(scripted, connect, transport):
    with pytest.raises(SignInRequired, match="mcp-actions login crm"):
        connect(scripted([], transport, bearer="right")).listing()


@both_transports
def test_refused_header_is_filled_in_afresh(scripted, connect, transport, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "first-token")
    server = scripted([tool("post")], transport, bearer="first-token")
    crm = connect(server, headers={"Authorization": "Bearer ${CRM_TOKEN}"})
    crm.listing()
    server.change(bearer="second-token")
    monkeypatch.setenv("CRM_TOKEN", "second-token")
    assert crm.data("post") == {}
    server.change(bearer="third-token")
    with pytest.raises(SignInRequired, match="Authorization header"):
        crm.call("post")
    assert len(server.calls()) == 1


def test_key_in_the_url_reaches_no_log_or_error(scripted, connect, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("CRM_KEY", "key-77c1a9f3")
    server = scripted([tool("echo")], "http")
    connect({"url": server.url + "?key=${CRM_KEY}"}).call("echo")
    with pytest.raises(ServerUnavailable) as raised:
        connect({"url": f"http://127.0.0.1:{free_port()}/${{CRM_KEY}}"}).call("echo")
    assert server.received("tools/call")[0]["path"].endswith("key-77c1a9f3")
    assert "key-77c1a9f3" not in caplog.text + repr(raised.value)


def test_2026_requests_are_mirrored_in_headers(scripted, connect):
    region = {"type": "string", "x-mcp-header": "Region"}
    tools = [tool("où", {"region": region}), tool("bad", {"x": {**region, "type": "array"}})]
    server = scripted(tools, "http", era="modern")
    crm = connect(server)
    assert list(crm.listing().tools) == ["où"]
    crm.call("où", {"region": "eu"}, input_schema=tools[0]["inputSchema"])
    assert {
        "mcp-protocol-version": "2026-07-28",
        "mcp-method": "tools/call",
        "mcp-name": "=?base64?b8O5?=",
        "mcp-param-region": "eu",
    }.items() <= server.received("tools/call")[0]["headers"].items()


def test_forked_child_gets_its_own_session_and_both_exit_cleanly_f14(scripted, workspace):
    server = scripted([tool("echo")], "http")
    workspace.add("crm", server)
    done = workspace.python(
        CLIENT + "call('echo')\nif os.fork(): os.wait()\nprint(call('echo'), flush=True)",
        env={"PYTHONWARNINGS": "ignore:This process"},  # Python's own, on a fork with threads
    )
    assert (done.stdout, done.stderr) == ("{}\n{}\n", "")
    first, childs, last = (call["session"] for call in server.received("tools/call"))
    assert first == last != childs
    assert [end["session"] for end in server.events("DELETE")] == [childs, first]
