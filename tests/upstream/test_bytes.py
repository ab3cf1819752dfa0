"""HTTP as servers and proxies really write it."""

import gzip
import threading
import zlib

import psutil
import pytest

from mcp_actions import limits
from mcp_actions.errors import OutcomeUnknown, ServerUnavailable
from mcp_actions.upstream import client
from tests.support.scripted import wait_until
from tests.upstream.bare import JSON, STREAM, Bare, chunk, sized

CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"
GZIP = b"Content-Encoding: gzip\r\n"


def event(data):
    return b"data: %s\n\n" % data


WHOLE = {
    "gzip": lambda answer: sized(gzip.compress(answer), JSON + GZIP),
    "deflate": lambda answer: sized(zlib.compress(answer), JSON + b"Content-Encoding: deflate\r\n"),
    "gzip stream": lambda answer: sized(gzip.compress(event(answer)), STREAM + GZIP),
    "ended by close": lambda answer: JSON + b"\r\n" + answer,
    "after a 103": lambda answer: b"HTTP/1.1 103 Early Hints\r\n\r\n" + sized(answer),
    "odd header": lambda answer: sized(answer, JSON + b"Set-Cookie: a=%s\r\n" % (b"\xff" * 30_000)),
    "byte-order mark": lambda answer: sized(b"\xef\xbb\xbf" + event(answer), STREAM),
    "cut after it": lambda answer: STREAM + CHUNKED + chunk(b":\n" * 200_000 + event(answer)),
}
CUT = {
    "length": lambda answer: sized(answer)[:-1],
    "chunk": lambda answer: JSON + CHUNKED + chunk(answer)[:-3],
    "event": lambda answer: STREAM + CHUNKED + chunk(event(answer)[:-1]),
}


@pytest.fixture
def bare(connect):
    """Gives a server that treats each tool call with `respond`, and its client."""
    servers = []

    def start(respond):
        servers.append(server := Bare(respond))
        return server, connect({"url": server.url})

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def once(write):
    def respond(call):
        call.send(write(call.answer()))
        call.hang_up()

    return respond


@pytest.mark.parametrize("form", WHOLE)
def test_answer_that_arrived_whole_is_read(bare, form):
    _, crm = bare(once(WHOLE[form]))
    assert crm.data("post") == {}


@pytest.mark.parametrize("form", CUT)
def test_answer_cut_short_is_an_unknown_outcome_f11(bare, form):
    server, crm = bare(once(CUT[form]))
    with pytest.raises(OutcomeUnknown, match="dropped the connection"):
        crm.call("post")
    assert server.ran.count("tools/call") == 1


@pytest.mark.parametrize("head", [JSON, STREAM])
def test_size_limit_counts_inflated_bytes(bare, monkeypatch, head):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 100_000)
    _, crm = bare(once(lambda _: sized(gzip.compress(b" " * 5_000_000), head + GZIP)))
    with pytest.raises(OutcomeUnknown, match="over the limit"):
        crm.call("post")


def test_answer_that_nobody_asked_for_is_not_taken_for_the_next_f11(bare):
    calls = []

    def respond(call):
        calls.append(call)
        call.send(sized(call.answer()))

    server, crm = bare(respond)
    crm.call("post")
    calls[0].send(sized(b"", b"HTTP/1.1 408 Request Timeout\r\n"))
    assert crm.data("post") == {}
    assert server.ran.count("tools/call") == 2


@pytest.mark.parametrize(
    ("said", "error"),
    [(b"", OutcomeUnknown), (sized(b"", b"HTTP/1.1 413 Too Large\r\n"), ServerUnavailable)],
    ids=["silence", "refusal"],
)
def test_request_that_is_never_read_leaves_no_socket_open(bare, monkeypatch, said, error):
    monkeypatch.setattr(client, "UNSENT_WAIT", 0)

    def respond(call):
        call.send(said)
        over.wait()

    def sockets():
        ours = psutil.Process().net_connections()
        return [each for each in ours if each.raddr and each.raddr.port == server.port]

    over = threading.Event()
    server, crm = bare(respond)
    try:
        with pytest.raises(error):
            crm.call("post", {"text": "a" * 16_000_000}, timeout=60 if said else 1)
        wait_until(lambda: not sockets())
    finally:
        over.set()


@pytest.mark.parametrize("cookie", ['node="a b"', "node=a/b==", 'node={"a":1}'])
def test_cookie_goes_back_as_it_came(bare, cookie):
    head = JSON + f"Set-Cookie: {cookie}; Path=/\r\n".encode()
    server, crm = bare(lambda call: call.send(sized(call.answer(), head)))
    crm.call("post")
    crm.call("post")
    assert server.heads[-1]["cookie"] == cookie


def test_redirect_to_no_valid_address_is_a_refusal(bare):
    moved = b"HTTP/1.1 307 Moved\r\nLocation: http://127.0.0.1:99999/\r\n"
    _, crm = bare(once(lambda _: sized(b"", moved)))
    with pytest.raises(ServerUnavailable, match="HTTP 307"):
        crm.call("post")


def test_large_request_arrives_whole_at_a_server_that_accepts_it_before_reading(bare):
    def respond(call):
        call.send(sized(b"", b"HTTP/1.1 202 Accepted\r\n"))
        heard.wait()
        call.answer()

    heard = threading.Event()
    server, crm = bare(respond)
    with pytest.raises(OutcomeUnknown, match="HTTP 202"):
        crm.call("post", {"text": "a" * 16_000_000})
    heard.set()
    wait_until(lambda: "tools/call" in server.ran)
