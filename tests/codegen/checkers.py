"""ruff, mypy and pyright over a workspace's files, as a user runs them."""

import shutil
import subprocess
import sys
from pathlib import Path

import mcp_actions
from mcp_actions.caller import PERSON
from mcp_actions.listings.records import Listing, Pinned
from mcp_actions.listings.scrubbing import pinnable
from mcp_actions.operations import catalog_files

PROJECT = Path(__file__).parents[2] / "pyproject.toml"
SOURCE = Path(mcp_actions.__file__).parents[1]


def pin(workspace, listings):
    """Generate a module per name from its tools, as `sync` does once a server has answered."""
    for name in listings:
        workspace.add(name, {"command": "never-started"})
    ws = workspace.open()
    loosened = {}
    for name, tools in listings.items():
        listing = pinnable(Listing.from_json({"tools": tools}), ws.root)
        loosened |= catalog_files.save(ws, name, Pinned(listing)).loosened
    assert catalog_files.generate(ws, PERSON, check=True).files == []
    return loosened


def run(root, *command):
    return subprocess.run(
        [sys.executable, "-m", *map(str, command)], cwd=root, capture_output=True, text=True
    )


def assert_ruff_is_content(root):
    for command in (
        ["check", "--config", PROJECT],
        ["format", "--diff", "--config", PROJECT],
        ["format", "--diff", "--isolated"],
    ):
        done = run(root, "ruff", *command, "--no-cache", "catalog")
        assert done.returncode == 0, done.stdout[:3000] + done.stderr


def with_modules_apart(root):
    """A checker reads a stub instead of its module, so the modules are also copied on their own."""
    shutil.copytree(root / "catalog", root / "apart", ignore=shutil.ignore_patterns("*.pyi"))
    return ["catalog", "apart"]


def mypy(root, *paths):
    """The places, as `file:line`, of the errors that mypy finds, and all that it printed."""
    (root / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\nfollow_imports = silent\nmypy_path = {SOURCE}\n"
    )
    done = run(root, "mypy", *paths)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    errors = [line for line in done.stdout.splitlines() if ": error: " in line]
    return {":".join(line.split(":")[:2]) for line in errors}, done.stdout


def pyright(root, *paths):
    done = run(root, "pyright", "--pythonpath", sys.executable, *paths)
    assert "errors, 0 warnings" in done.stdout, done.stdout + done.stderr
    errors = [line.strip() for line in done.stdout.splitlines() if " - error: " in line]
    return {":".join(line.split(":")[:2]).removeprefix(f"{root}/") for line in errors}, done.stdout
