"""After `kill -9`, Ctrl-C or a full disk, a server's module and listing are old or new together."""

import importlib
import sys

import pytest

from mcp_actions.caller import PERSON
from mcp_actions.operations import catalog_files
from mcp_actions.workspace import Workspace
from tests.support.scripted import tool

# Forks, because starting Python for each step would take ten times as long.
STOP_AT_EACH_STEP = """
    import itertools, os, shutil, signal, sys
    import mcp_actions.cli.servers, mcp_actions.operations.catalog, mcp_actions.store.seen
    import mcp_actions.upstream.pool
    from mcp_actions.cli import main

    root, stop = os.getcwd(), getattr(signal, sys.argv.pop(1))
    shutil.copytree(root, "../before")

    def count_down(event, args):
        global step
        changes = event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.utime") or (
            event == "open" and args[2] & os.O_WRONLY
        )
        if changes and str(args[0]).startswith(root):
            step -= 1
            if step == -1:
                signal.raise_signal(stop)

    for step in itertools.count():
        if not os.fork():
            signal.signal(signal.SIGINT, signal.default_int_handler)
            sys.addaudithook(count_down)
            sys.exit(main())
        if os.wait()[1] == 0:
            break
        shutil.copytree(root, f"../stopped/{step:02}")
        for folder in ("catalog", "connectors"):
            shutil.rmtree(folder)
            shutil.copytree(f"../before/{folder}", folder)
"""
STOP_BEFORE_THE_LISTING = """
    import os, signal, sys
    from mcp_actions.cli import main

    def die(event, args):
        if event == "os.rename" and str(args[1]).endswith("_listings/app.json"):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(die)
    main()
"""
ON_A_FULL_DISK = """
    import re, resource, sys
    from mcp_actions.cli import main

    def fill(event, args):
        if event == "open" and args[1] == "w" and re.search(r"drafts.*json$", str(args[0])):
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    sys.addaudithook(fill)
    sys.exit(main())
"""


def files(root):
    found = (path for path in (root / "catalog").rglob("*") if path.is_file())
    return {str(p.relative_to(root)): p.read_bytes() for p in found if p.suffix != ".pyc"}


def tools_in(root):
    """The tools of `app`, which must be the same for a flow's import and in the listing."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        for name in ("catalog", "catalog.app"):
            patch.setitem(sys.modules, name, None)  # so that it is put back
            del sys.modules[name]
        module = getattr(importlib.import_module("catalog"), "app", None)
    pinned = Workspace(root).listings.pinned("app")
    imported = list(module.ACTIONS) if module else []
    assert imported == (list(pinned.listing.tools) if pinned else []), root
    return " ".join(imported)


@pytest.fixture
def changed(workspace, scripted):
    """A synced server, `app`, that has had another tool since."""
    server = scripted([tool("old")])
    workspace.add("app", server)
    workspace.add("other", scripted([tool("get")]))
    workspace.sync()
    server.set_tools([tool("new")])
    return server


@pytest.mark.parametrize(
    ("command", "stop"), [("add", "SIGKILL"), ("sync", "SIGKILL"), ("sync", "SIGINT")]
)
def test_a_stop_at_any_step_leaves_the_old_state_or_the_new(workspace, changed, command, stop):
    program = ["--", *changed.command] if command == "add" else []
    if program:
        workspace.cli("remove", "app")
    states = {tools_in(workspace.root): files(workspace.root)}

    workspace.python(STOP_AT_EACH_STEP, stop, command, "app", *program)

    states["new"] = files(workspace.root)
    outcomes = []
    for root in sorted((workspace.root.parent / "stopped").iterdir()):
        outcomes.append(tools_in(root))
        catalog_files.finish_interrupted(Workspace(root))
        assert files(root) == states[outcomes[-1]]
    assert outcomes == sorted(outcomes, key="new".__eq__)
    assert min(map(outcomes.count, states)) > 1


def test_after_a_kill_new_tools_work_checks_only_report_and_any_command_mends(workspace, changed):
    assert workspace.python(STOP_BEFORE_THE_LISTING, "sync", "app", check=False).returncode == -9

    workspace.python("from catalog import app; app.new()")
    report = workspace.cli("generate", "--check", check=False).stdout
    done = workspace.cli("list")

    assert changed.calls() == [{"name": "new", "arguments": {}}]
    assert "Out of date: catalog/_listings/app.json" in report
    assert "Finished a change" in done.stderr
    assert not (workspace.root / "catalog/.drafts").exists()
    assert catalog_files.generate(workspace.open(), PERSON, check=True).files == []
    assert tools_in(workspace.root) == "new"


def test_what_git_puts_back_after_a_kill_is_what_counts(workspace, changed):
    before = files(workspace.root)
    workspace.python(STOP_BEFORE_THE_LISTING, "sync", "app", check=False)

    for name, content in before.items():
        (workspace.root / name).unlink()
        (workspace.root / name).write_bytes(content)

    assert tools_in(workspace.root) == "old"
    workspace.sync("other")
    assert files(workspace.root) == before


def test_a_full_disk_changes_nothing(workspace, changed):
    before = files(workspace.root)

    done = workspace.python(ON_A_FULL_DISK, "sync", "app", check=False)

    assert done.returncode == 1
    assert "Cannot write to" in done.stderr
    assert "The catalog of app is unchanged." in done.stderr
    assert files(workspace.root) == before
    assert not (workspace.root / "catalog/.drafts").exists()


def test_a_full_disk_after_a_kill_does_not_undo_half_of_the_change(workspace, changed):
    workspace.python(STOP_BEFORE_THE_LISTING, "sync", "app", check=False)

    workspace.python(ON_A_FULL_DISK, "list")

    assert tools_in(workspace.root) == "new"
    assert "Finished a change" in workspace.cli("list").stderr


def test_a_failure_after_the_change_took_effect_does_not_call_it_unchanged(workspace, changed):
    refusing = STOP_BEFORE_THE_LISTING.replace(
        "os.kill(os.getpid(), signal.SIGKILL)", "raise OSError(28, os.strerror(28))"
    )

    done = workspace.python(refusing, "sync", "app")

    assert "No space left" in done.stderr
    assert "unchanged" not in done.stderr
    assert tools_in(workspace.root) == "new"
