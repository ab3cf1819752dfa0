import json
import os
import pty
import subprocess
import sys

import pytest

from mcp_actions.caller import PERSON, Caller
from mcp_actions.errors import Blocked, InvalidArguments
from mcp_actions.operations import tools
from tests.support.scripted import tool

PARAMETERS = {
    "text": {"type": "string"},
    "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "count": {"type": ["integer", "null"]},
    "open": {"type": "boolean"},
    "tags": {"type": "array", "items": {"type": "string"}},
    "ids": {"type": "array", "items": {"type": "integer"}},
    "filter": {"type": "object"},
    "anything": {},
}
SEARCH = {**tool("search"), "inputSchema": {"type": "object", "properties": PARAMETERS}}


def test_tools_lists_tools_resources_and_prompts_as_plain_text(workspace, scripted):
    server = scripted(
        [{**SEARCH, "description": "Finds \x1b]0;x\x07[red]things."}],
        resources=[{"uri": "file:///a", "name": "a", "text": ""}],
        prompts=[{"name": "greet", "text": "Hello"}],
    )
    workspace.add("x", server)
    done = workspace.cli("tools", "x")
    for expected in ("search", "Finds \\u001b]0;x\\u0007[red]things.", "file:///a", "greet"):
        assert expected in done.stdout
    assert "mcp-actions sync x" in done.stderr
    [listed] = json.loads(workspace.cli("tools", "x", "--json").stdout)["tools"]
    assert listed["description"] == "Finds \x1b]0;x\x07[red]things."
    assert not (workspace.root / "catalog").exists()


def test_a_long_description_without_spaces_is_cut_and_not_dropped(workspace, scripted):
    workspace.add("x", scripted([{**SEARCH, "description": "検索します。" * 30}]))
    assert "検索します。" in workspace.cli("tools", "x").stdout


def test_tools_names_a_missing_variable(workspace, scripted):
    workspace.add("x", scripted([SEARCH]), env={"TOKEN": "${NOT_SET_ANYWHERE}"})
    done = workspace.cli("tools", "x", check=False)
    assert done.returncode == 1
    assert "NOT_SET_ANYWHERE is not set" in done.stderr


def test_call_sends_typed_arguments_and_prints_the_answer(workspace, scripted):
    server = scripted([SEARCH])
    workspace.add("x", server)
    given = '{"maybe": null, "count": 1}'
    done = workspace.cli("call", "x", "search", "text=a=5", f"count={2**70}", "--args", given)
    expected = {"maybe": None, "count": 2**70, "text": "a=5"}
    assert server.calls() == [{"name": "search", "arguments": expected}]
    assert json.loads(done.stdout) == expected


def test_a_text_takes_the_type_of_its_parameter(workspace, scripted):
    workspace.add("x", scripted([SEARCH]))
    ws = workspace.open()

    def typed(key, *texts):
        return tools.typed(ws, PERSON, "x", "search", [(key, text) for text in texts])[key]

    for key, texts, expected in [
        ("text", ["007"], "007"),
        ("text", ['{"a": 1}'], '{"a": 1}'),
        ("maybe", ["5"], "5"),
        ("count", ["-5"], -5),
        ("count", ["null"], None),
        ("open", ["false"], False),
        ("tags", ["5"], ["5"]),
        ("tags", ["a", "b"], ["a", "b"]),
        ("tags", ['["a", "b"]'], ["a", "b"]),
        ("ids", ["1", "2"], [1, 2]),
        ("filter", ['{"a": 1}'], {"a": 1}),
        ("anything", ["5"], 5),
        ("anything", ["NaN"], "NaN"),
        ("anything", ["12e4567"], "12e4567"),
    ]:
        assert repr(typed(key, *texts)) == repr(expected), (key, texts)
    with pytest.raises(InvalidArguments, match="more than once"):
        typed("text", "a", "b")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["serach"], 1, 'Did you mean "search"?'),
        (["search", "cuont=1"], 1, 'Did you mean "count"?'),
        (["search", "count=many"], 1, "count"),
        (["search", "count"], 2, "KEY=VALUE"),
        (["search", "--args", "[1]"], 2, "JSON object"),
    ],
)
def test_a_wrong_call_is_not_sent(workspace, scripted, words, status, message):
    server = scripted([SEARCH])
    workspace.add("x", server)
    done = workspace.cli("call", "x", *words, check=False)
    assert (done.returncode, server.calls()) == (status, [])
    assert message in done.stderr


def test_a_tools_failure_is_the_commands_failure(workspace, scripted):
    workspace.add("x", scripted([tool("fail", does={"error": "boom"})]))
    done = workspace.cli("call", "x", "fail", "--json", check=False)
    assert (done.returncode, json.loads(done.stdout)["isError"]) == (1, True)
    assert "x.fail failed: boom" in done.stderr


def test_ask_needs_a_yes_at_a_terminal_or_the_flag_and_block_holds(workspace, scripted):
    server = scripted([SEARCH, tool("drop")])
    workspace.add("x", server, workflows={"default": "ask", "tools": {"drop": "block"}})

    def at_a_terminal(answer):
        ours, theirs = pty.openpty()
        os.write(ours, answer)
        done = subprocess.run(
            [sys.executable, "-m", "mcp_actions", "call", "x", "search", "text=hi"],
            env=workspace.environment(),
            stdin=theirs,
            capture_output=True,
            text=True,
        )
        os.close(ours)
        os.close(theirs)
        assert '"text": "hi"' in done.stderr
        return done.returncode

    assert "--yes" in workspace.cli("call", "x", "search", input="y\n", check=False).stderr
    assert "blocked" in workspace.cli("call", "x", "drop", "--yes", check=False).stderr
    assert (at_a_terminal(b"\n"), server.calls()) == (1, [])
    assert (at_a_terminal(b"y\n"), len(server.calls())) == (0, 1)
    workspace.cli("call", "x", "search", "--yes")
    assert len(server.calls()) == 2


def test_an_agent_cannot_start_a_server_that_is_for_workflows_only(workspace, scripted):
    server = scripted([SEARCH])
    workspace.add("x", server)
    with pytest.raises(Blocked):
        tools.call(workspace.open(), Caller(), "x", "search", {}, approved=True)
    assert not server.starts()


def test_a_prefect_block_is_filled_in_at_the_command_line(workspace, scripted, prefect_api):
    server = scripted([SEARCH], "http", bearer="from-a-block")
    workspace.add("x", server, headers={"Authorization": "Bearer ${prefect:cli-token}"})
    api = {"PREFECT_API_URL": prefect_api}
    save = (
        "from prefect.blocks.system import Secret; Secret(value='from-a-block').save('cli-token')"
    )
    workspace.python(save, env=api)
    assert "search" in workspace.cli("tools", "x", env=api).stdout
