"""The registry under edits at once, crashes, a full disk, and the ways people save it."""

import json
import resource
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_actions.caller import PERSON
from mcp_actions.operations import servers

BY_HAND = """\
# Our servers.

# About a
[servers.a]
command = "café" # why this one
cwd = "my folder"

# About b
[servers.b]
url = "https://b.test/mcp"

# About personas
[personas.p]
tools = ["*"]
"""


def test_edits_at_once_lose_nothing(workspace):
    workspace.add("shared", {"command": "x"})
    commands = [["add", f"s{n}", "--no-sync", "--", "x"] for n in range(4)]
    commands += [["edit", "shared", "--no-sync", "--env", f"V{n}={n}"] for n in range(4)]
    with ThreadPoolExecutor(len(commands)) as threads:
        list(threads.map(lambda words: workspace.cli(*words), commands))
    registry = workspace.open().registry
    assert sorted(registry.servers) == ["s0", "s1", "s2", "s3", "shared"]
    assert registry.server("shared").env == {f"V{n}": str(n) for n in range(4)}


@pytest.mark.parametrize(("step", "added"), [("fsync", False), ("replace", True)])
def test_kill_9_during_add_leaves_the_old_file_or_the_new(workspace, step, added):
    workspace.registry_path.write_text(BY_HAND)
    killed = workspace.python(
        f"""
        import os, signal
        from mcp_actions.cli import main

        real = os.{step}
        os.{step} = lambda *args: (real(*args), os.kill(os.getpid(), signal.SIGKILL))
        main()
        """,
        *["add", "c", "--no-sync", "--", "x"],
        check=False,
    )
    assert killed.returncode == -9
    assert ("c" in workspace.open().registry.servers) is added
    assert added or workspace.registry_path.read_text() == BY_HAND
    servers.add(workspace.open(), PERSON, "d", {"command": "x"})  # no lock is left held


def test_a_full_disk_leaves_the_old_file(workspace):
    workspace.registry_path.write_text(BY_HAND)
    done = subprocess.run(
        [sys.executable, "-B", "-m", "mcp_actions", *["add", "c", "--no-sync", "--", "x"]],
        env=workspace.environment(),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert done.stderr.endswith("It is unchanged.\n")
    assert workspace.registry_path.read_text() == BY_HAND
    assert not list(workspace.registry_path.parent.glob("*.tmp"))


def test_a_file_saved_on_windows_reads_and_edits_like_a_clean_one(workspace):
    workspace.registry_path.write_text(BY_HAND, encoding="utf-8-sig", newline="\r\n")
    workspace.cli("edit", "a", "--timeout", "5")
    shown = json.loads(workspace.cli("show", "a", "--json").stdout)
    assert shown["settings"] == {"command": "café", "cwd": "my folder", "timeout": 5}
    after = workspace.registry_path.read_bytes()
    assert after.count(b"\n") == after.count(b"\r\n")


def test_comments_stay_with_what_they_describe(workspace):
    workspace.registry_path.write_text(BY_HAND)
    ws = workspace.open()
    servers.edit(ws, PERSON, "a", {"command": "tea", "timeout": 5})
    servers.add(ws, PERSON, "c", {"command": "x"})
    text = workspace.registry_path.read_text()
    assert '"tea" # why this one' in text
    assert "# About b\n[servers.b]" in text
    assert "# About personas\n[personas.p]" in text

    servers.remove(ws, PERSON, "a")
    text = workspace.registry_path.read_text()
    assert text.startswith("# Our servers.\n")
    assert "# About b\n[servers.b]" in text
    assert list(tomllib.loads(text)["servers"]) == ["b", "c"]
