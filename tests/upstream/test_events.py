import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_actions import limits, loop
from mcp_actions.upstream.events import read_events
from mcp_actions.upstream.exchange import LinkFailure

FIELDS = st.sampled_from(["data:", "data: ", "data", "event: ", "id: ", "retry: ", ":", "odd:"])
LINES = st.just("") | st.builds("{}{}".format, FIELDS, st.text("a7 :é\u2028", max_size=3))
STREAMS = st.lists(st.builds("{}{}".format, LINES, st.sampled_from(["\n", "\r\n", "\r"])))


def parsed(chunks):
    async def arriving():
        for chunk in chunks:
            yield chunk

    async def read():
        return [event async for event in read_events(arriving())]

    return loop.run(read())


@given(STREAMS, st.integers(1, 9))
def test_messages_are_those_of_another_parser_however_the_stream_is_cut(lines, size):
    stream = "".join([*lines, ":\n"]).encode()  # httpx2 takes a last "\r" for two line ends
    response = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=stream)
    response.request = httpx2.Request("GET", "http://127.0.0.1/")
    ours = parsed(stream[start : start + size] for start in range(0, len(stream), size))
    messages = [(event.kind.decode(), event.data[:-1].decode()) for event in ours]
    assert [(kind, data) for kind, data in messages if data] == [
        (event.event, event.data) for event in httpx2.EventSource(response) if event.data
    ]


def test_only_one_event_counts_toward_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 100)
    assert len(parsed([b": still", b" here\n"] * 100 + [b"data: 1\n\n"] * 100)) == 100
    for endless in (b"data\n", b"x", b":"):
        with pytest.raises(LinkFailure, match="over the limit"):
            parsed([endless] * 101)


def test_byte_order_mark_is_skipped_also_in_pieces():
    assert parsed([b"\xef", b"\xbb\xbfdata: 1\n\n"])[0].data == b"1\n"


def test_id_that_no_header_can_hold_is_ignored():
    assert parsed([b"id: 1\nid: 2\0\n\n"])[0].id == "1"
