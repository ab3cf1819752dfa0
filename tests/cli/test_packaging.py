"""The package as users get it: built, and installed outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")


def run(*command, cwd=None, **env):
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A git repository of the checkout's files as they are now."""
    folder = tmp_path_factory.mktemp("clone")
    for name in ("connectors", "catalog", "flows", "deployments"):
        shutil.copytree(CHECKOUT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run("uv", "build", "--wheel", "--python", sys.executable, "--out-dir", folder, clone)
    [path] = folder.glob("*.whl")
    return path


def test_the_wheel_holds_the_whole_package_and_nothing_else(clone, wheel):
    tracked = run("git", "ls-files", "mcp_actions", cwd=clone / "connectors").splitlines()
    packed = [name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name]
    assert sorted(packed) == sorted(tracked)
    for part in ("/starter/.gitignore", "/migrations/versions/", "/templates/", "/static/"):
        assert any(part in name for name in packed), part


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_add_and_a_flow_work_outside_the_checkout(source, clone, wheel, tmp_path, prefect_api):
    commit = run("git", "rev-parse", "HEAD", cwd=clone).strip()
    url = wheel.as_uri() if source == "wheel" else f"git+{clone.as_uri()}"
    venv, root = tmp_path / "venv", tmp_path / "my automations"
    python, command = venv / "bin/python", venv / "bin/mcp-actions"
    install = ("uv", "pip", "install", "--python", python, "--no-deps")
    run("uv", "venv", "--python", sys.executable, venv)
    run(*install, f"prefect-mcp-actions @ {url}")
    # The dependencies are borrowed, compiled as they are. The checkout does not come with them.
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    bare = {"cwd": tmp_path, "PATH": os.defpath, "PREFECT_API_URL": prefect_api}

    run(command, "init", root, **bare)
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    pinned = url if source == "wheel" else f"{url}@{commit}"
    assert project["dependencies"] == [f"prefect-mcp-actions @ {pinned}"]

    run(command, "add", "board", "--", "mcp-actions", "demo", "notes", **bare)
    run(*install, "--editable", root)
    (root / "flows/post.py").write_text(
        "import mcp_actions\n"
        "from catalog import board\n"
        "from flows.quickstart import quickstart\n"
        "quickstart()\n"
        "print(board.post_message(channel='a', text='from ' + mcp_actions.__file__).data.text)\n"
    )
    output = run(python, root / "flows/post.py", **bare)
    assert "Opened #6" in output
    assert f"from {packages}" in output
