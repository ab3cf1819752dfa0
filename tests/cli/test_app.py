import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.scripted import tool, wait_until

HEAVY = ("prefect", "mcp", "sqlalchemy", "alembic", "keyring")


def start(workspace, *words, **options):
    command = [sys.executable, "-m", "mcp_actions", *words]
    return subprocess.Popen(
        command, env=workspace.environment(), stderr=subprocess.PIPE, text=True, **options
    )


@pytest.mark.parametrize("words", [["--help"], ["add", "--help"], ["list"], ["show", "crm"]])
def test_help_and_listing_load_nothing_heavy(workspace, words):
    workspace.add("local", {"command": "x"})
    workspace.add("crm", {"url": "https://crm.test/mcp", "oauth": True})
    imports = workspace.cli(*words, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "cyclopts" in loaded
    assert loaded.isdisjoint(HEAVY)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["lsit"], 2, 'Did you mean "list"?'),
        (["list", "--jsn"], 2, "--json"),
        (["list", "--workspace", "."], 2, "It goes first: mcp-actions --workspace DIR list"),
        (["policy", "set", "a", "b"], 2, "`policy set` needs RULE.\nSee `mcp-actions policy set "),
        (["remove", "a", "b"], 2, '`remove` has no use for "b".'),
        (["add", "a", "uvx", "--from", "b"], 2, "own options go after --"),
        (["add", "--", "uvx", "server"], 2, "name goes first"),
        (["add", "a", "--", "env server"], 2, "without the quotes"),
        (["call", "a", "b", "--limit", "5"], 2, "as KEY=VALUE"),
        (["call", "a", "b", "--args", "{limit:5}"], 2, "single quotes"),
        (["learn", "a", "b", "limit=5"], 2, "such as --args"),
        (["call", "a", "b", "--version"], 2, "Unknown option: --version"),
        (["policy", "set", "a", "b", "ask", "--version"], 2, "Unknown option: --version"),
        (["policy", "mode", "--allowed", "a"], 2, "See `mcp-actions policy mode --help`."),
        (["--workspace", "~no-such-user", "list"], 1, "is not a workspace"),
        (["init", "connectors/registry.toml"], 1, "is a file"),
        (["--workspace"], 2, "needs a folder"),
        (["--workspace", "nowhere", "list"], 1, "is not a workspace"),
        (["show", "\x1b[2Jx"], 1, 'no server "\\u001b[2Jx"'),
    ],
)
def test_a_mistake_is_explained_on_stderr(workspace, words, status, message):
    done = workspace.cli(*words, check=False)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_the_option_comes_before_the_environment_and_only_before_the_command(workspace, tmp_path):
    other = type(workspace)(tmp_path / "other one")
    workspace.cli(
        f"--workspace={other.root}", "add", "a", "--no-sync", "--", "x", "--workspace", "y"
    )
    assert other.open().registry.server("a").args == ("--workspace", "y")
    assert not workspace.open().registry.servers


def test_help_is_also_a_command(workspace):
    assert workspace.cli("help", "add").stdout == workspace.cli("add", "--help").stdout


def test_our_option_after_the_dashes_is_pointed_out(workspace):
    done = workspace.cli("add", "a", "--no-sync", "--", "server", "--agents")
    assert "--agents goes to the program" in done.stderr


def test_falling_back_on_the_default_workspace_is_said(workspace, tmp_path):
    default = type(workspace)(tmp_path / "default")
    workspace.cli("use", default.root)
    unset = {"MCP_ACTIONS_WORKSPACE": ""}

    launched = workspace.cli("launch", "codex", "--dry-run", env=unset, check=False)
    assert f"default workspace, {default.root}, and not {workspace.root}" in launched.stderr
    assert "default" not in workspace.cli("add", "a", "--no-sync", "--", "x", env=unset).stderr

    (workspace.root / "connectors/registry.toml").unlink()
    for words in (["add", "a", "--no-sync", "--", "x"], ["disable", "a"], ["list"]):
        done = workspace.cli(*words, env=unset)
        assert f"Using your default workspace, {default.root}." in done.stderr


def test_output_is_utf8_in_an_ascii_locale(workspace):
    workspace.add("a", {"command": "café"})
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    shown = json.loads(workspace.cli("show", "a", "--json", env=ascii_only).stdout)
    assert shown["settings"] == {"command": "café"}


def test_a_closed_pipe_is_quiet(workspace):
    workspace.add("a", {"command": "x"})
    reader, writer = os.pipe()
    os.close(reader)
    process = start(workspace, "list", stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 141)


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_output_to_a_full_disk_is_a_plain_failure(workspace, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    workspace.add("a", {"command": "x"})
    with Path("/dev/full").open("w") as full:
        process = start(workspace, "list", stdout=full)
    assert process.communicate()[1] == "Error: [Errno 28] No space left on device\n"
    assert process.returncode == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_call_quietly_and_leaves_no_process(workspace, scripted, number):
    server = scripted([tool("wait", does={"hang": True})])
    workspace.add("slow", server)

    def as_at_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job ignores it

    process = start(workspace, "call", "slow", "wait", preexec_fn=as_at_a_terminal)
    wait_until(server.calls)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    assert (process.communicate()[1], process.returncode) == ("", 128 + number)
    wait_until(lambda: not any(is_alive(child) for child in children))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_commands_options_servers_and_tools(workspace, scripted, tmp_path):
    workspace.add("crm", scripted([tool("search"), tool("s$(touch ran)")]))
    workspace.sync()
    env = {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    workspace.cli("completion", "bash", "--install", env=env)
    ask = """
    source ~/.bashrc
    function=$(complete -p mcp-actions | sed 's/.*-F \\([^ ]*\\).*/\\1/')
    tab() { COMP_WORDS=(mcp-actions "$@"); COMP_CWORD=$#; $function; echo "${COMPREPLY[@]}"; }
    tab doc; tab add x --no-s; tab tools ''; tab policy set crm se; tab call crm s
    """
    *plain, odd = workspace.run("bash", input=ask, env=env).stdout.splitlines()
    assert plain == ["doctor", "--no-sync", "crm", "search"]
    assert "touch" in odd
    assert not (workspace.root / "ran").exists()
