import json

from mcp_actions import loop
from mcp_actions.caller import PERSON
from mcp_actions.operations import tools


def demo(workspace, name):
    workspace.add(name, {"command": "mcp-actions", "args": ["demo", name]})
    ws = workspace.open()
    return ws, lambda tool, **arguments: tools.call(ws, PERSON, name, tool, arguments)


def test_an_issue_from_opened_to_deleted(workspace, home):
    ws, call = demo(workspace, "tracker")
    number = call("create_issue", title="It's '; --", labels=["new"]).data["id"]
    call("add_comment", issue_id=number, text="Seen")
    [found] = call("list_issues", label="new").data["result"]
    assert (found["title"], found["comments"]) == ("It's '; --", ["Seen"])

    assert call("close_issue", issue_id=number).data["status"] == "closed"
    read = ws.calls.read("tracker", "resources/read", {"uri": "tracker://summary"}, PERSON)
    assert json.loads(loop.run(read)["contents"][0]["text"]) == {"open": 4, "closed": 2}
    prompt = {"name": "triage", "arguments": {"issue_id": str(number)}}
    assert "It's" in str(loop.run(ws.calls.read("tracker", "prompts/get", prompt, PERSON)))

    call("delete_issue", issue_id=number)
    gone = call("get_issue", issue_id=number)
    assert gone.failed
    assert f"no issue {number}" in gone.text
    assert (home / "demo.sqlite3").exists()


def test_messages_stay_in_their_channel_newest_first(workspace):
    _, call = demo(workspace, "notes")
    for channel, text in (("a", "one"), ("b", "other"), ("a", "two")):
        call("post_message", channel=channel, text=text)
    messages = call("list_messages", channel="a").data["result"]
    assert [message["text"] for message in messages] == ["two", "one"]
    assert call("list_channels").data == {"result": ["a", "b"]}
