"""A temporary workspace, driven as a user drives one."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from mcp_actions import loop
from mcp_actions.registry.file import LOCATION, RegistryFile, put
from mcp_actions.workspace import Workspace

REPOSITORY = Path(__file__).parents[2]


class ScratchWorkspace:
    def __init__(self, root):
        self.root = root
        self.registry_path = root / LOCATION
        self.registry_path.parent.mkdir(parents=True, exist_ok=True)
        self.registry_path.touch()
        self._opened = []

    def set(self, path, value):
        """Change one setting of the registry: `set("policy.session.mode", "deny_all")`."""
        RegistryFile(self.registry_path).edit(lambda doc: put(doc, path.split("."), value))

    def add(self, name, server, **settings):
        """Register a scripted server or a table of settings, without syncing."""
        self.set(f"servers.{name}", {**getattr(server, "entry", server), **settings})

    def sync(self, *names):
        """Pin listings and generate the catalog, in this process."""
        from mcp_actions.caller import PERSON
        from mcp_actions.operations import catalog

        workspace = self.open()
        report = catalog.sync(workspace, PERSON, list(names))
        loop.run(workspace.pool.close())
        return report

    def open(self):
        self._opened.append(Workspace(self.root))
        return self._opened[-1]

    def environment(self, env=None):
        return {
            **os.environ,
            "MCP_ACTIONS_WORKSPACE": str(self.root),
            "PYTHONPATH": str(self.root),
            **(env or {}),
        }

    def run(self, *command, input="", env=None, check=True, timeout=120):
        done = subprocess.run(
            [str(word) for word in command],
            cwd=self.root,
            env=self.environment(env),
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not check or done.returncode == 0, f"{done.stdout}\n{done.stderr}"
        return done

    def cli(self, *args, **options):
        done = self.run(sys.executable, "-m", "mcp_actions", *args, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def script(self, code, name="script.py"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(code))
        return path

    def python(self, code, *args, **options):
        return self.run(sys.executable, self.script(code), *args, **options)

    def close(self):
        in_flows = getattr(sys.modules.get("mcp_actions.runtime.workspaces"), "_open", {})
        for workspace in filter(None, [*self._opened, in_flows.pop(self.root, None)]):
            if "pool" in vars(workspace):
                loop.run(workspace.pool.close())
            if "call_log" in vars(workspace):
                workspace.call_log.flush()
            if "store" in vars(workspace):
                workspace.store.close()


@pytest.fixture
def workspace(tmp_path, home):
    scratch = ScratchWorkspace(tmp_path / "workspace")
    yield scratch
    scratch.close()


@pytest.fixture
def demo_workspace(workspace):
    """A copy of the example workspace at the root of this repository."""
    shutil.copy(REPOSITORY / LOCATION, workspace.registry_path)
    for folder in ("catalog", "flows", "deployments"):
        shutil.copytree(REPOSITORY / folder, workspace.root / folder)
    return workspace
