"""What every launcher does, and Claude Code's and OpenCode's own, against a stand-in."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import psutil
import pytest

from tests.support.scripted import tool, wait_until

COMMAND = [sys.executable, "-m", "mcp_actions", "launch", "claude"]


def test_claude_sees_each_server_under_its_own_name(workspace, slack, scripted, launch, temporary):
    workspace.add("git", scripted([tool("log")]), agents=True)
    workspace.add("billing", scripted([tool("refund")]))
    workspace.sync()

    seen = launch(
        *("claude", "--", "fix it", "--help"), calls=[("slack", "search"), ("slack", "purge")]
    )

    assert seen["tools"] == [
        "mcp__git__log",
        "mcp__slack__post",
        "mcp__slack__react",
        "mcp__slack__search",
    ]
    assert seen["args"][2:] == ["--allowedTools=mcp__slack__*,mcp__git__*", "fix it", "--help"]
    assert slack.calls() == [{"name": "search", "arguments": {}}]
    assert "For workflows only: billing." in seen["stderr"]
    assert "waits in `mcp-actions inbox`" in seen["stderr"]

    entries = seen["servers"].values()
    assert len({httpx.URL(entry["url"]).port for entry in entries}) == 1
    token = seen["servers"]["git"]["headers"]["Authorization"].split()[1]
    assert token not in json.dumps(seen["args"]) + seen["stderr"]
    assert not list(temporary.iterdir())


def test_a_launch_inside_a_projects_folder_belongs_to_it(workspace, slack, launch):
    workspace.set("projects.client.path", str(workspace.root.parent))
    workspace.set("servers.slack.off_in", ["client"])

    seen = launch("claude")

    assert seen["servers"] == {}
    assert "turned off in project client" in seen["stderr"]


@pytest.mark.parametrize("args", [["--cd=client"], ["-Cclient", "exec", "--", "-C", "."]])
def test_the_folder_that_codex_is_sent_to_decides_the_project(workspace, args):
    (workspace.root / "client").mkdir()
    workspace.set("projects.client.path", "client")

    done = workspace.cli("launch", "codex", "--dry-run", "--", *args)

    assert "codex in project client" in done.stderr


def test_a_workspace_in_the_folder_is_not_used(workspace, slack):
    done = workspace.cli("launch", "claude", env={"MCP_ACTIONS_WORKSPACE": ""}, check=False)

    assert done.returncode == 1
    assert "No workspace" in done.stderr


def test_an_unknown_persona_starts_nothing(workspace):
    done = workspace.cli("launch", "claude", "--persona", "nobody", check=False)

    assert (done.returncode, done.stdout) == (1, "")
    assert 'no persona "nobody"' in done.stderr


def test_a_missing_agent_is_named(workspace):
    done = workspace.cli("launch", "gemini", check=False)

    assert done.returncode == 1
    assert "gemini is not on PATH" in done.stderr


def test_locked_down_claude_gets_neither_our_servers_nor_its_own(slack, launch):
    seen = launch("claude", "--locked-down")

    assert seen["servers"] == {}
    assert seen["args"][2:] == ["--strict-mcp-config"]


def test_the_agent_holds_no_upstream_credential(workspace, scripted, launch):
    values = {
        "CRM_TOKEN": "kX93mfe02Lq1",
        "CRM_REGION": "eu",
        "OTHER_TOKEN": "pZ81bbq77Rt5",
        "ANTHROPIC_API_KEY": "aa11BB22cc33",
    }
    crm = scripted([tool("whoami", does={"environment": True})])
    references = {name: f"${{{name}}}" for name in values}
    workspace.add("crm", crm, agents=True, default="allow", env=references)
    proxy = scripted(transport="http")
    workspace.cli("sync", env=values)

    seen = launch(
        *("claude", "--keep-env", "OTHER_TOKEN"),
        env=values | {"http_proxy": proxy.url},
        calls=[("crm", "whoami")],
    )

    assert values.keys() - seen["env"].keys() == {"CRM_TOKEN"}
    assert "CRM_TOKEN" in json.dumps(seen["answers"])  # the server has it
    assert proxy.received() == []


def test_dry_run_starts_and_writes_nothing(workspace, slack, temporary, user):
    settings = user / ".gemini/settings.json"
    settings.parent.mkdir()
    own = {"own": {"env": {"KEY": "their-own-secret"}}}
    settings.write_text(json.dumps({"mcpServers": own, "mcp": {"excluded": None}}))

    for agent in ("claude", "codex", "gemini", "opencode"):
        shown = workspace.cli("launch", agent, "--dry-run", "--", "say hi").stdout
        assert "'say hi'" in shown
        assert "/mcp/slack" in shown
        assert "their-own-secret" not in shown
    assert not list(temporary.iterdir())


def test_opencode_2_runs_standalone_with_only_ours(slack, launch):
    given = {"OPENCODE_CONFIG_CONTENT": '{"model": "mine"}'}

    seen = launch(
        "opencode", "--only-ours", "--", "run", "hi", env=given, calls=[("slack", "react")]
    )

    content = json.loads(seen["env"]["OPENCODE_CONFIG_CONTENT"])
    assert seen["args"] == ["run", "--standalone", "hi"]
    assert content["model"] == "mine"
    assert [(rule["resource"], rule["effect"]) for rule in content["policies"]] == [
        ("*", "deny"),
        ("slack", "allow"),
    ]
    assert len(slack.calls("react")) == 1


def test_opencode_1_gets_its_layout_and_a_name_that_is_free(slack, launch, user):
    settings = user / ".config/opencode/opencode.jsonc"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"mcp": {"slack": {"type": "local", "enabled": false},},}')

    seen = launch("opencode", version="1.9.2")

    assert seen["args"] == []
    assert list(json.loads(seen["env"]["OPENCODE_CONFIG_CONTENT"])["mcp"]) == ["slack-gw"]


def test_an_opencode_that_cannot_leave_out_its_servers_is_not_started(workspace):
    env = {"STAND_IN": '{"version": "2.2.2"}'}

    done = workspace.cli("launch", "opencode", "--locked-down", env=env, check=False)

    assert (done.returncode, done.stdout) == (1, "")
    assert "cannot leave out its own servers" in done.stderr


@contextmanager
def waiting_agent(workspace, command=COMMAND, status=0, **options):
    """A launch whose agent runs until the yielded file is removed."""
    flag = workspace.root / "running"
    script = {"wait": str(flag), "calls": [("slack", "search")], "status": status}
    env = workspace.environment({"STAND_IN": json.dumps(script)})
    options = {"stdin": subprocess.DEVNULL, **options}
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, start_new_session=True, **options
    ) as launcher:
        try:
            yield launcher, json.loads(launcher.stdout.readline()), flag
        finally:
            flag.unlink(missing_ok=True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_agent_and_leaves_nothing(workspace, slack, temporary, number):
    with waiting_agent(workspace) as (launcher, _, _):
        started = psutil.Process(launcher.pid).children(recursive=True)
        (folder,) = temporary.iterdir()
        assert folder.stat().st_mode & 0o077 == 0

        launcher.send_signal(number)

        assert launcher.wait(30) == 128 + number
        assert not list(temporary.iterdir())
        wait_until(lambda: not any(map(is_alive, started)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_files_go_even_if_the_launcher_is_killed(workspace, slack, temporary):
    with waiting_agent(workspace) as (launcher, _, _):
        assert list(temporary.iterdir())
        launcher.kill()
        wait_until(lambda: not list(temporary.iterdir()))


def test_the_agent_has_the_terminal_and_gets_ctrl_c_once(workspace, slack):
    keyboard, terminal = pty.openpty()
    own_terminal = "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); "
    command = [sys.executable, "-c", f"{own_terminal}os.execv(sys.argv[1], sys.argv[1:])", *COMMAND]

    with waiting_agent(workspace, command, status=7, stdin=terminal) as (launcher, seen, flag):
        os.write(keyboard, b"\x03")
        assert launcher.stdout.readline() == b"interrupted\n"
        entry = seen["servers"]["slack"]
        assert httpx.post(entry["url"]).status_code == 401  # the gateway lives on
        flag.unlink()

        assert launcher.wait(30) == 7
        assert launcher.stdout.read() == b""
    assert seen["terminal"]
    os.close(keyboard)
    os.close(terminal)
