import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mcp_actions import limits
from mcp_actions.upstream import wire
from mcp_actions.upstream.link import to_messages

TEXT = st.text(st.characters(exclude_categories=()) | st.sampled_from("0123456789:,[- "))
INTEGERS = st.integers() | st.integers(-(2**65), 2**65) | st.integers(min_value=2**64)
VALUES = st.recursive(
    st.none() | st.booleans() | INTEGERS | st.floats() | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=8,
)


@given(VALUES, st.sampled_from([None, 1]))
@example(-(2**63) - 1, None)
@example(2**64, None)
def test_relaying_changes_no_value(value, indent):
    text = json.dumps(value, indent=indent)
    relayed = wire.encode(wire.decode(text.encode()))
    assert json.dumps(json.loads(relayed)) == json.dumps(json.loads(text))


def test_number_too_large_for_a_float_does_not_turn_into_null():
    assert wire.encode(wire.decode(b"[1e999]")) == b"[Infinity]"
    assert wire.encode(wire.decode(b'{"a":[{"b":-1e999}]}')) == b'{"a":[{"b":-Infinity}]}'


@pytest.mark.parametrize("core", [b"", b"1", b"NaN"])
def test_nesting_is_read_up_to_the_limit_and_no_further(core):
    def nested(levels):
        return b"[" * levels + core + b"]" * levels

    assert wire.encode(wire.decode(nested(limits.MESSAGE_DEPTH))) == nested(limits.MESSAGE_DEPTH)
    for levels in (limits.MESSAGE_DEPTH + 1, 1_000_000):
        with pytest.raises(ValueError, match="limit of 400 levels"):
            wire.decode(nested(levels))


@pytest.mark.parametrize(
    "line",
    [
        b'{"jsonrpc":"2.0","id":7,"result":{"text":"\xff"}}',
        b'{"id": 7, "jsonrpc": "2.0", "result": {"id": 1',
        b'{"result":{"id":1,"text":"\xff"},"jsonrpc":"2.0","id":7}',
        b'{"jsonrpc":"2.0","error":"just text","id":7}\r',
    ],
)
def test_unreadable_answer_is_traced_to_its_request(line):
    [message] = to_messages(line)
    assert (message.id, message.error.message) == (7, "Unreadable answer")


def test_byte_order_mark_and_carriage_return_do_not_hide_an_answer():
    [message] = to_messages(b'\xef\xbb\xbf{"jsonrpc":"2.0","id":1,"result":{"a":1}}\r')
    assert message.result == {"a": 1}


def test_logged_copy_of_an_answer_is_noise():
    assert to_messages(b'DEBUG got {"jsonrpc":"2.0","id":1,"result":{}}') == []
