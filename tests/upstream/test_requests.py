"""What holds on every transport, in both eras."""

import asyncio
import itertools
import math
import os
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_actions import limits, loop
from mcp_actions.errors import OutcomeUnknown, RequestRefused, ServerUnavailable
from mcp_actions.upstream import wire
from tests.support.scripted import tool, wait_until


def test_result_arrives_with_fields_that_the_protocol_does_not_know(scripted, connect, way):
    result = {"content": [{"type": "hologram", "x": None}], "isError": True, "vendor": [1]}
    crm = connect(scripted([tool("odd", does={"result": result})], **way))
    assert result.items() <= crm.call("odd").items()


def test_state_survives_between_calls_f13(scripted, connect, way):
    server = scripted([tool("set", does={"set": True}), tool("get", does={"get": True})], **way)
    crm = connect(server)
    crm.call("set", {"value": 1})
    assert crm.data("get") == {"value": 1}
    assert server.starts() == 1
    assert len(server.received("initialize")) <= 1


def test_threads_and_tasks_share_a_connection_and_one_cancels_f14(scripted, connect, way):
    server = scripted([tool("echo", does={"hang": True, "when": {"n": 0}})], **way)
    crm = connect(server)
    doomed = loop.Job(crm.request("echo", {"n": 0}))

    async def from_another_loop():
        calls = [loop.wait(crm.request("echo", {"n": n})) for n in range(10, 20)]
        return await asyncio.gather(*calls)

    with ThreadPoolExecutor(10) as threads:
        tasks = threads.submit(asyncio.run, from_another_loop())
        answers = [*threads.map(lambda n: crm.call("echo", {"n": n}), range(1, 10))]
        wait_until(lambda: {"name": "echo", "arguments": {"n": 0}} in server.calls())
        doomed.cancel()
        answers += tasks.result()
    assert [answer["structuredContent"]["n"] for answer in answers] == list(range(1, 20))
    wait_until(lambda: server.events("cancelled"))
    crm.close()
    assert server.starts() == 1


def test_deadline_reaches_the_server_and_keeps_the_connection_f11(scripted, connect, way):
    server = scripted([tool("post", does={"hang": True}), tool("echo")], **way)
    crm = connect(server)
    crm.call("echo")
    with pytest.raises(OutcomeUnknown, match="crm did not answer within 1 s") as raised:
        crm.call("post", timeout=1)
    assert raised.value.timed_out
    wait_until(lambda: server.events("cancelled"))
    crm.call("echo")
    assert (len(server.calls("post")), server.starts()) == (1, 1)


def test_dropped_call_is_not_resent_and_the_next_one_reconnects_f11(scripted, connect, way):
    server = scripted([tool("post", does={"drop": True, "times": 1})], **way)
    crm = connect(server)
    with pytest.raises(OutcomeUnknown) as raised:
        crm.call("post")
    assert not raised.value.timed_out
    assert len(server.calls()) == 1
    assert crm.data("post", {"a": 1}) == {"a": 1}


def test_closing_under_a_call_leaves_its_outcome_unknown(scripted, connect, way):
    server = scripted([tool("post", does={"hang": True})], **way)
    crm = connect(server)
    call = loop.Job(crm.request("post"))
    wait_until(server.calls)
    crm.close()
    assert isinstance(call.future.exception(30), OutcomeUnknown)
    assert len(server.calls()) == 1


def test_large_messages_arrive_whole_both_ways_f10(scripted, connect, way):
    text = "é\n" * (2 * limits.MIB)
    crm = connect(scripted([tool("echo"), tool("wordy", description="x" * 5 * limits.MIB)], **way))
    assert len(crm.listing().tools["wordy"].description) == 5 * limits.MIB
    assert crm.data("echo", {"text": text}) == {"text": text}


def test_message_past_the_limit_names_it_f10(scripted, connect, way, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", limits.MIB)
    crm = connect(scripted([tool("big", does={"size": 2 * limits.MIB}), tool("echo")], **way))
    with pytest.raises(OutcomeUnknown, match=r"over the limit of \d+ MiB"):
        crm.call("big")
    assert crm.data("echo") == {}


def test_progress_arrives_in_order_before_the_result(scripted, connect, way):
    crm = connect(scripted([tool("work", does={"progress": 3})], **way))
    reports = []
    crm.call("work", on_progress=lambda *report: reports.append(report))
    assert reports == [(n, 3, f"step {n}") for n in (1, 2, 3)]


def test_json_rpc_error_keeps_code_and_data(scripted, connect, way):
    crm = connect(scripted([tool("no", does={"rpc_error": [-32005, "Nope", {"why": 1}]})], **way))
    with pytest.raises(RequestRefused, match="Nope") as raised:
        crm.call("no")
    assert raised.value.raw == {"code": -32005, "message": "Nope", "data": {"why": 1}}


@pytest.mark.parametrize("error", [[-32000, "Connection closed"], [-32001, "Request timed out"]])
def test_error_for_an_abandoned_request_is_no_refusal_f11(scripted, connect, error):
    crm = connect(scripted([tool("post", does={"rpc_error": error})]))
    with pytest.raises(OutcomeUnknown, match=error[1]):
        crm.call("post")


def test_values_that_strain_json_are_kept(scripted, connect, way):
    raw = '{"big":-123456789012345678901234567890,"half":"a\\ud800","nan":NaN}'
    crm = connect(scripted([tool("odd", does={"raw": raw}), tool("echo")], **way))
    result = crm.call("odd")
    assert result["big"] == -123456789012345678901234567890
    assert result["half"] == "a\ud800"
    assert math.isnan(result["nan"])
    assert wire.encode(result).decode() == raw
    assert crm.data("echo", {"big": 2**80}) == {"big": 2**80}


def test_unreadable_answer_fails_its_call_at_once(scripted, connect, way):
    broken = {"cut": '{"a":', "list": "[]", "deep": "[" * 100_000 + "]" * 100_000}
    tools = [tool(name, does={"raw": raw}) for name, raw in broken.items()]
    crm = connect(scripted([*tools, tool("echo")], **way))
    for name in broken:
        with pytest.raises(OutcomeUnknown, match="cannot be read"):
            crm.call(name)
    assert crm.data("echo") == {}


def test_question_is_put_to_the_caller_off_the_clock(scripted, connect, way):
    async def think(method, params):
        await asyncio.sleep(1.2)
        return {"action": "accept", "content": {"name": f"{method}: {params['message']}"}}

    crm = connect(scripted([tool("greet", does={"elicit": True})], **way))
    answer = crm.data("greet", on_question=think, timeout=1)
    assert answer["content"] == {"name": "elicitation/create: What is your name?"}
    assert crm.data("greet") == {"action": "cancel"}


def test_rounds_can_be_left_to_the_caller(scripted, connect):
    server = scripted([tool("greet", does={"elicit": True})], era="modern")
    crm = connect(server)
    asked = crm.call("greet", rounds={}, capabilities={"roots": {}})
    assert asked["resultType"] == "input_required"
    reply = {"inputResponses": {"q": {"action": "decline"}}, "requestState": asked["requestState"]}
    assert crm.data("greet", rounds=reply) == {"action": "decline"}
    sent = server.received("tools/call")[0]["params"]["_meta"]
    assert sent["io.modelcontextprotocol/clientCapabilities"] == {"roots": {}}


def test_changed_tools_are_announced(scripted, connect, way):
    server = scripted([tool("a")], **way)
    crm = connect(server)
    heard = []
    crm.pool.on_notification(lambda *notice: heard.append(notice[:3]))
    crm.call("a")
    if "era" in way:
        wait_until(lambda: server.received("subscriptions/listen"))
    elif way:
        wait_until(lambda: server.events("GET"))
    server.set_tools([tool("b")])
    assert wait_until(lambda: heard) == [("crm", "", "notifications/tools/list_changed")]


def test_verdicts_hold_while_the_server_keeps_being_killed_f11(scripted, connect, way):
    server = scripted([tool("post")], **way)
    crm = connect(server)
    verdicts = {}
    numbers = itertools.count()
    stop = threading.Event()

    async def write():
        while not stop.is_set():
            n = next(numbers)
            try:
                assert (await crm.request("post", {"n": n}))["structuredContent"] == {"n": n}
                verdicts[n] = {1}
            except OutcomeUnknown:
                verdicts[n] = {0, 1}
            except ServerUnavailable:
                verdicts[n] = {0}
            await asyncio.sleep(0.002)

    writers = [loop.Job(write()) for _ in range(8)]
    try:
        for kills in range(3):
            wait_until(lambda k=kills: len({c["pid"] for c in server.received("tools/call")}) > k)
            if server.process:
                server.restart()
            else:
                os.kill(server.received("tools/call")[-1]["pid"], signal.SIGKILL)
    finally:
        stop.set()
    for writer in writers:
        writer.future.result(60)
    runs = Counter(call["arguments"]["n"] for call in server.calls())
    assert [n for n, possible in verdicts.items() if runs[n] not in possible] == []
