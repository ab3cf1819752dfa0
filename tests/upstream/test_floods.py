"""A server that never stops talking, beside one that works."""

import asyncio

import psutil
import pytest

from mcp_actions import limits, loop
from mcp_actions.caller import PERSON
from mcp_actions.calls.records import Call
from tests.support.scripted import tool, wait_until

PING = '{"jsonrpc":"2.0","id":"again","method":"ping"}'


@pytest.mark.parametrize("message", ["{", PING], ids=["noise", "pings"])
@pytest.mark.parametrize(
    ("way", "end"),
    [({}, "\n"), ({"transport": "http", "answers": "sse"}, "\n\ndata: ")],
    ids=["stdio", "http"],
)
def test_a_flood_piles_nothing_up_and_other_calls_go_on(workspace, scripted, way, end, message):
    loud = scripted([tool("flood", does={"endless": message + end})], **way)
    workspace.add("loud", loud)
    workspace.add("calm", scripted([tool("echo")]))
    calls = workspace.open().calls
    descriptors = psutil.Process().num_fds()

    flood = loop.Job(calls.call(Call("loud", "flood", {}, PERSON)))
    wait_until(loud.calls)
    for number in range(30):
        answer = loop.run(calls.call(Call("calm", "echo", {"n": number}, PERSON)))
        assert answer.raw["structuredContent"] == {"n": number}

    assert not flood.future.done()
    assert len(asyncio.all_tasks(loop.get())) < 3 * limits.SERVER_REQUESTS
    assert psutil.Process().num_fds() < descriptors + 100
    flood.cancel()
