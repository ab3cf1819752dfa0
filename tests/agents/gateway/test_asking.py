"""Ask: one question to a person, and one call for one approval."""

import re

import pytest

from mcp_actions.caller import PERSON
from mcp_actions.operations import inbox
from tests.support.gateway import Refused, approving, in_background, only, text_of
from tests.support.scripted import tool, wait_until

YES = approving(None, None)


@pytest.fixture
def chat(workspace, scripted):
    server = scripted([tool("post", {"text": "string"}), tool("curious", does={"elicit": True})])
    workspace.add("chat", server, agents=True)
    workspace.sync()
    return server


def waiting(workspace):
    return inbox.list_items(workspace.open(), PERSON)


def item_named_in(result):
    assert result["isError"]
    return re.search(r"`mcp-actions inbox approve (\S+)`", text_of(result))[1]


def test_only_a_clear_yes_in_the_prompt_runs_the_call_f39(workspace, chat, connect):
    agent = connect(server="chat", answer=approving)

    assert not agent.call("post", text="hi \u202e!").get("isError")
    [question] = agent.questions
    assert question["params"]["message"] == (
        'Run chat.post with these arguments?\n{\n  "text": "hi \\u202e!"\n}'
    )
    assert agent.call("post", text=7)["isError"] and len(agent.questions) == 1

    for reply in (
        {"action": "accept", "content": {"approve": False}},
        {"action": "decline", "content": {"approve": True}},
    ):
        agent.answer = lambda *_, reply=reply: reply
        assert "was not run" in text_of(agent.call("post", text="again"))
    assert waiting(workspace) == []

    for reply in (
        {"action": "accept", "content": {}},
        {"action": "accept"},
        {"action": "accept", "content": {"approve": "true"}},
        {"action": "cancel", "content": {"approve": True}},
    ):
        agent.answer = lambda *_, reply=reply: reply
        item = item_named_in(agent.call("post", text="again"))
    assert [each.id for each in waiting(workspace)] == [item]
    assert chat.calls() == [{"name": "post", "arguments": {"text": "hi \u202e!"}}]


@only("stdio-legacy", "http-legacy")
def test_an_unanswered_prompt_runs_nothing_f39(workspace, chat, connect):
    workspace.set("inbox.approval_wait", 0.2)
    agent = connect(answer=lambda *_: None)

    item_named_in(agent.call("chat__post"))

    [question] = agent.questions
    assert [notice["requestId"] for notice in agent.heard("cancelled")] == [question["id"]]
    agent.send({"id": question["id"], "result": YES})
    agent.request("ping")
    assert chat.calls() == []


@only("stdio-modern", "http-modern")
def test_an_approval_cannot_be_forged_moved_or_replayed(workspace, chat, connect):
    agent, other = connect(answer=approving), connect(answer=approving)

    def post(text, by=agent, **repeat):
        return by.once("tools/call", name="chat__post", arguments={"text": text}, **repeat)

    asked = post("hi")
    state, yes = asked["requestState"], dict.fromkeys(asked["inputRequests"], YES)

    assert post("hi", inputResponses=yes)["resultType"] == "input_required"
    assert post("hi", inputResponses=yes, requestState="made-up")["resultType"] == "input_required"
    for text, by, claimed in [
        ("hi", agent, state + "x"),
        ("bye", agent, state),
        ("hi", other, state),
    ]:
        with pytest.raises(Refused, match="requestState"):
            post(text, by, inputResponses=yes, requestState=claimed)
    assert chat.calls() == []

    assert not post("hi", inputResponses=yes, requestState=state).get("isError")
    with pytest.raises(Refused, match="used already"):
        post("hi", inputResponses=yes, requestState=state)
    assert len(chat.calls()) == 1


def test_without_a_prompt_the_inbox_decides_f38(workspace, chat, connect):
    agent, ws = connect(), workspace.open()

    call = in_background(agent.call, "chat__post", text="now")
    [item] = wait_until(lambda: waiting(workspace))
    assert item.arguments == {"text": "now"} and chat.calls() == []
    inbox.approve(ws, PERSON, item.id)
    assert not call.result(60).get("isError")

    call = in_background(agent.call, "chat__post", text="now")
    inbox.deny(ws, PERSON, wait_until(lambda: waiting(workspace))[0].id)
    assert "denied" in text_of(call.result(60))

    workspace.set("inbox.approval_wait", 0)
    inbox.approve(ws, PERSON, item_named_in(agent.call("chat__post", text="later")))
    item_named_in(agent.call("chat__post", text="something else"))
    assert not agent.call("chat__post", text="later").get("isError")
    item_named_in(agent.call("chat__post", text="later"))
    assert [call["arguments"]["text"] for call in chat.calls()] == ["now", "later"]


@only("http-modern")
def test_a_headless_client_that_declines_can_be_approved_for_its_next_run_f38(
    workspace, chat, connect
):
    first = connect(answer=lambda *_: {"action": "decline"})
    inbox.approve(workspace.open(), PERSON, item_named_in(first.call("chat__post")))

    second = connect(answer=first.answer)

    assert not second.call("chat__post").get("isError")
    assert second.questions == [] and len(chat.calls()) == 1


@only("http-legacy", "http-modern")
def test_a_block_set_during_the_question_holds(workspace, chat, connect):
    def block_then_approve(*_):
        workspace.set("servers.chat.tools.post", "block")
        return YES

    assert "blocked" in text_of(connect(answer=block_then_approve).call("chat__post"))
    assert chat.calls() == []


@only("http-legacy", "http-modern")
def test_an_upstreams_question_brings_no_second_approval(workspace, chat, connect):
    chat.change(era="modern")
    agent = connect(answer=approving)

    assert not agent.call("chat__curious").get("isError")

    asked = [question["params"]["message"] for question in agent.questions]
    assert len(asked) == 2 and [text.startswith("Run ") for text in asked] == [True, False]


@only("http-modern")
def test_prompts_are_not_used_where_no_person_would_see_all(workspace, chat, connect):
    workspace.set("inbox.approval_wait", 0)
    headless = connect(caller={"audience": "workflow"}, answer=approving)
    attended = connect(answer=approving)

    item_named_in(headless.call("chat__post"))
    item_named_in(attended.call("chat__post", text="long " * 5000))

    assert headless.questions == attended.questions == chat.calls() == []
