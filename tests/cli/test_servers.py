import json
import tomllib

import pytest

from tests.support.authorization import sign_in
from tests.support.scripted import tool


def saved(workspace, name):
    return tomllib.loads(workspace.registry_path.read_text())["servers"][name]


def test_a_server_is_importable_after_add_and_gone_after_remove(workspace, scripted):
    entry = scripted([tool("post", {"text": "string"})]).entry
    added = workspace.cli("add", "my-chat", "--", entry["command"], *entry["args"])
    assert "Added my-chat (Workflows only)" in added.stdout
    assert "from catalog import my_chat" in added.stdout
    assert "def post(" in (workspace.root / "catalog/my_chat.py").read_text()
    [listed] = json.loads(workspace.cli("list", "--json").stdout)
    assert (listed["name"], listed["tools"], listed["agents"]) == ("my-chat", 1, False)

    workspace.cli("remove", "my-chat")
    assert not list(workspace.root.rglob("my?chat*"))
    empty = workspace.cli("list")
    assert empty.stdout == ""
    assert "mcp-actions add" in empty.stderr


@pytest.mark.parametrize(
    ("words", "table"),
    [
        (
            ["--env", "A=b=c", "--cwd", "my dir", "--", "npx", "-y", "--help", "--", ""],
            {
                "command": "npx",
                "args": ["-y", "--help", "--", ""],
                "env": {"A": "b=c"},
                "cwd": "my dir",
            },
        ),
        (
            ["--command", "npx", "--args", '-y "a b"', "--agents", "--default", "block"],
            {"command": "npx", "args": ["-y", "a b"], "agents": True, "default": "block"},
        ),
        (
            ["--url", "https://a.test", "--header", "X-A: b: c", "--transport", "sse", "--oauth"],
            {
                "url": "https://a.test",
                "headers": {"X-A": "b: c"},
                "transport": "sse",
                "oauth": True,
            },
        ),
        (
            [
                "--url",
                "https://a.test",
                "--client-id",
                "1.20",
                "--client-secret",
                "${S}",
                "--scope",
                "a",
                "--scope",
                "b",
            ],
            {
                "url": "https://a.test",
                "oauth": {"client_id": "1.20", "client_secret": "${S}", "scopes": ["a", "b"]},
            },
        ),
    ],
)
def test_add_writes_what_was_typed(workspace, words, table):
    workspace.cli("add", "x", "--no-sync", *words)
    assert saved(workspace, "x") == table


def test_a_server_that_cannot_start_stays_saved_and_fails(workspace, scripted):
    entry = scripted([], stderr="no licence found", exit_at_start=3).entry
    done = workspace.cli("add", "x", "--", entry["command"], *entry["args"], check=False)
    assert done.returncode == 1
    assert "no licence found" in done.stderr
    assert "mcp-actions sync x" in done.stderr
    assert saved(workspace, "x")["command"] == entry["command"]


def test_a_missing_sign_in_is_no_failure_but_a_refused_header_is(workspace, scripted):
    url = scripted([tool("ping")], "http", bearer="right").entry["url"]
    assert "mcp-actions login a" in workspace.cli("add", "a", "--url", url).stdout
    assert "Not signed in" in workspace.cli("list").stdout

    header = ["--header", "Authorization: Bearer ${T}"]
    wrong = workspace.cli("add", "b", "--url", url, *header, env={"T": "wrong"}, check=False)
    assert wrong.returncode == 1
    mended = workspace.cli(
        "edit", "b", "--header", "authorization: Bearer ${U}", env={"U": "right"}
    )
    assert "b: 1 tool" in mended.stdout


def test_edit_changes_sets_and_unsets_only_what_is_named(workspace):
    workspace.add("x", {"command": "x", "env": {"A": "1", "a.b": "2"}, "cwd": "d", "agents": True})
    done = workspace.cli(
        *[
            "edit",
            "x",
            "--no-sync",
            "--env",
            "C=3",
            "--unset",
            "env.a.b",
            "--unset",
            "cwd",
            "--timeout",
            "5",
        ],
        *["--set", "rate=10/s", "--set", "concurrency=4", "--set", "workflows.tools.a.b=ask"],
    )
    assert "changed env, cwd, timeout, concurrency, rate, workflows" in done.stdout
    assert saved(workspace, "x") == {
        "command": "x",
        "env": {"A": "1", "C": "3"},
        "agents": True,
        "timeout": 5,
        "rate": "10/s",
        "concurrency": 4,
        "workflows": {"tools": {"a.b": "ask"}},
    }


def test_a_disabled_server_is_never_started(workspace, scripted):
    server = scripted([tool("ping")])
    workspace.add("x", server)
    before = workspace.registry_path.read_text()
    workspace.cli("disable", "x")
    for words in (["tools", "x"], ["call", "x", "ping"]):
        assert "disabled" in workspace.cli(*words, check=False).stderr
    assert not server.starts()
    workspace.cli("enable", "x")
    assert workspace.registry_path.read_text() == before


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("add y", 2, "how to reach"),
        ("add y --url https://a.test -- x", 2, "not both"),
        ("add y --env A -- x", 2, "NAME=VALUE"),
        ("add X -- x", 1, "mcp-actions edit x"),
        ("edit x --agents true", 2, "left over"),
        ("edit x --unset timout", 1, 'Did you mean "timeout"?'),
    ],
)
def test_a_mistake_changes_nothing(workspace, words, status, message):
    workspace.add("x", {"command": "x"})
    before = workspace.registry_path.read_bytes()
    done = workspace.cli(*words.split(), check=False)
    assert done.returncode == status
    assert message in done.stderr
    assert workspace.registry_path.read_bytes() == before


def test_remove_revokes_the_sign_in_so_that_a_new_entry_has_none(workspace, protected):
    server = protected([tool("search")])
    workspace.add("crm", server)
    sign_in(workspace, "crm")
    assert "revoked" in workspace.cli("remove", "crm").stderr
    assert server.provider.received("/revoke")
    workspace.add("crm", server)
    assert "Signed in" not in workspace.cli("list").stdout
