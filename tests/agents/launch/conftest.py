import json
import os
import shlex
import sys
from pathlib import Path

import pytest

LEADING_OUT = ("ANTHROPIC", "CLAUDE", "CODEX", "OPENAI", "OPENCODE", "GEMINI", "GOOGLE", "XDG_")


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """The whole of PATH, so that no test finds an agent that is installed on this machine."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    command = shlex.join([sys.executable, "-I", str(Path(__file__).with_name("stand_in.py"))])
    for name in ("claude", "opencode"):
        (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """An empty HOME, and no variable that leads to a real account or real settings."""
    for name in list(os.environ):
        if name.startswith(LEADING_OUT) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    folder = tmp_path / "user"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """Where a launch keeps its files."""
    folder = tmp_path / "tmp"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def slack(workspace, scripted):
    """A server with an allowed read, an allowed write, an Ask tool and a blocked one."""
    from tests.support.scripted import tool  # a plugin, which pytest must import first

    server = scripted(
        [
            tool("search", read_only=True, does={"text": "three messages"}),
            tool("react", does={"text": "reacted"}),
            tool("post"),
            tool("purge"),
        ]
    )
    rules = {"search": "allow", "react": "allow", "purge": "block"}
    workspace.add("slack", server, agents=True, tools=rules)
    workspace.set("inbox.approval_wait", 0)
    workspace.sync()
    return server


@pytest.fixture
def launch(workspace):
    """Launch a stand-in with a script, and return what it saw."""

    def run(*args, env=None, **script):
        done = workspace.cli("launch", *args, env={"STAND_IN": json.dumps(script), **(env or {})})
        return json.loads(done.stdout) | {"stderr": done.stderr}

    return run
