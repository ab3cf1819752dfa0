import sys
import tomllib

import yaml

from mcp_actions.workspace import default_root


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_new_workspace_passes_its_test_and_doctor_and_is_the_default(workspace, tmp_path):
    root = tmp_path / "Prefect"
    assert "(your default)" in workspace.cli("init", root).stdout
    assert default_root() == root
    assert tomllib.loads((root / "pyproject.toml").read_text())["project"]["name"] != "prefect"
    for deployment in yaml.safe_load((root / "deployments/prefect.yaml").read_text())[
        "deployments"
    ]:
        file, _, function = deployment["entrypoint"].partition(":")
        assert function in (root / file).read_text()

    new = type(workspace)(root)
    assert "1 passed" in new.run(sys.executable, "-m", "pytest", "-p", "no:schemathesis").stdout
    assert new.cli("doctor").stdout.endswith("No problems.\n")

    before = contents(root)
    assert "created" not in new.cli("init").stdout
    assert contents(root) == before


def test_init_overwrites_nothing_and_starts_no_server_that_it_found(workspace, scripted):
    server = scripted([])
    workspace.add("tracker", server)
    for name in ("pyproject.toml", ".gitignore", "flows/__init__.py", "catalog/tracker.py"):
        workspace.script("# mine", name)
    before = contents(workspace.root)
    done = workspace.cli("init")
    assert before.items() < contents(workspace.root).items()
    assert "prefect-mcp-actions @ " in done.stderr
    assert "quickstart" not in (workspace.root / "deployments/prefect.yaml").read_text()
    assert not server.starts()


def test_a_second_init_does_not_call_an_unfinished_workspace_ready(workspace):
    workspace.add("tracker", {"command": "mcp-actions", "args": ["demo", "tracker"]})
    done = workspace.cli("init", check=False)
    assert done.returncode == 1
    assert "`mcp-actions sync`" in done.stderr


def test_only_use_changes_an_existing_default(workspace, tmp_path):
    other = type(workspace)(tmp_path / "other")
    workspace.cli("use", other.root)
    assert "mcp-actions use" in workspace.cli("init").stderr
    assert workspace.cli("use", tmp_path, check=False).returncode == 1
    assert default_root() == other.root
