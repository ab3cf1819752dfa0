import json

from tests.support.scripted import tool


def test_log_shows_real_calls_without_their_arguments(workspace, scripted):
    tools = [tool("find", {"who": "string"}), tool("fail", does={"error": "boom"})]
    workspace.add("crm", scripted(tools))
    workspace.cli("call", "crm", "find", "who=private-name")
    workspace.cli("call", "crm", "fail", check=False)

    shown = workspace.cli("log", "--since", "1h").stdout
    assert [line.split()[2:7] for line in shown.splitlines()[1:]] == [
        ["person", "crm", "fail", "allow", "tool_error"],
        ["person", "crm", "find", "allow", "ok"],
    ]
    assert "private-name" not in shown
    failed = json.loads(workspace.cli("log", "--failed", "--json").stdout)
    assert [call["tool"] for call in failed] == ["fail"]


def test_unreadable_time_is_wrong_usage(workspace):
    done = workspace.cli("log", "--since", "lunch", check=False)
    assert done.returncode == 2 and "15m" in done.stderr
