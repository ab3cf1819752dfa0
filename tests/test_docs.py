"""The code in the README and the docs works as it stands."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from mcp_actions.cli.app import build
from mcp_actions.registry.base import parse
from mcp_actions.registry.records import Registry
from tests.support.prefect_server import running_prefect

REPOSITORY = Path(__file__).parents[1]
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def fenced(text):
    """Each code block, with its language, which is empty for an example from a command's help."""
    found = re.findall(r"^( *)```(\w*)\n(.*?)^\1```", text, re.S | re.M)
    return [(kind, re.sub(f"(?m)^{indent}", "", block)) for indent, kind, block in found]


def blocks(*languages):
    for page in PAGES:
        yield from ((page, block) for kind, block in fenced(page.read_text()) if kind in languages)


def commands_with(words, name):
    return next(block for page, block in blocks("sh") if page.name == name and words in block)


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a shell script on PATH, ahead of this environment's own programs."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{Path(sys.executable).parent}:{os.defpath}")

    def write(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return write


def commit_in(workspace):
    workspace.run("git", "init", "-q")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    workspace.run("git", *author, "commit", "--allow-empty", "-m", "The first commit")


@pytest.mark.timeout(420)
def test_the_readme_leads_from_nothing_to_a_worker_and_an_agent(workspace, stand_in, tmp_path):
    # This environment stands in for what uv would download; test_packaging.py installs for real.
    stand_in("uv", '[ "$1" = run ] || exit 0; shift; exec "$@"')
    stand_in("uvx", 'exec "$@"')
    stand_in("codex", "true")
    commit_in(workspace)
    steps = (REPOSITORY / "README.md").read_text().partition("## Use it")[2].partition("\n## ")[0]
    into = {"python": "> flows/history.py", "yaml": ">> deployments/prefect.yaml"}
    script = "".join(
        f"cat {into[kind]} <<'END'\n{block}END\n" if kind in into else block
        for kind, block in fenced(steps)
    )
    # A server of its own, as another test makes a work pool of the same name.
    with running_prefect(tmp_path) as url:
        for written, here in {
            "http://127.0.0.1:4200/api": url,
            "/path/to/a/repository": shlex.quote(str(workspace.root)),
            "worker start": "worker start --run-once",
        }.items():
            assert written in script
            script = script.replace(written, here)
        env = {"MCP_ACTIONS_WORKSPACE": "", "PYTHONPATH": "", "PREFECT_API_URL": url}
        done = workspace.run("bash", "-ec", script, env=env, timeout=400)
    output = done.stdout + done.stderr
    assert output.count("Message: The first commit") == 2  # by hand, and on the worker
    assert "codex gets git." in output


@pytest.mark.usefixtures("stand_in")
def test_the_commands_that_try_a_server_run(demo_workspace):
    done = demo_workspace.run("bash", "-ec", commands_with("call tracker", "servers.md"))
    assert "Slow search" in done.stdout


@pytest.mark.skipif(not shutil.which("curl", path=os.defpath), reason="needs curl")
def test_the_rest_example_runs_in_a_new_workspace(workspace, stand_in):
    stand_in("curl", f'exec {shutil.which("curl", path=os.defpath)} --fail-with-body "$@"')
    workspace.registry_path.unlink()
    workspace.cli("init")
    command = ["mcp-actions", "serve", "--port", "0"]
    with subprocess.Popen(
        command, env=workspace.environment(), stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = urlsplit(server.stdout.readline()).netloc
            script = commands_with("curl", "rest.md").replace("127.0.0.1:8080", address)
            done = workspace.run("bash", "-ec", script)
        finally:
            server.terminate()
    assert '"structuredContent"' in done.stdout


def test_python_examples_run(demo_workspace, prefect_api, stand_in):
    workspace = demo_workspace
    workspace.add("git", {"command": "mcp-server-git"})
    workspace.sync("git")
    workspace.set("personas.backoffice.tools", ["*"])
    commit_in(workspace)
    stand_in("codex", "cat")

    examples = [block for _, block in blocks("python")]
    scripts = [workspace.script(block, f"example_{n}.py") for n, block in enumerate(examples)]
    env = {"PREFECT_API_URL": prefect_api}
    done = workspace.python(
        """
        import re, runpy, sys
        for script in sys.argv[1:]:
            sys.argv = [script, "."]
            names = runpy.run_path(script, run_name="__main__")
            text = open(script).read()
            for flow in re.findall(r"@flow.*\\ndef (\\w+)", text):
                if text.count(f"{flow}(") == 1:  # the example only defines it
                    print(flow, "gave", names[flow]())
        """,
        *scripts,
        env=env,
    )
    assert "The first commit" in done.stderr
    assert "announce gave None" in done.stdout
    tests = [script for script in scripts if "def test_" in script.read_text()]
    workspace.run(sys.executable, "-m", "pytest", "-p", "no:schemathesis", *tests, env=env)


def test_commands_parse():
    """Most name a service, or an agent, that the tests do not have."""
    typed = [block for _, block in blocks("sh", "")]
    typed += [line for _, block in blocks("console") for line in re.findall(r"(?m)^\$ (.*)", block)]
    pattern = r"(?m)(?:^|\| |\$\()mcp-actions (.*?)(?: [<>|&].*|\))?$"
    commands = re.findall(pattern, "\n".join(typed).replace("\\\n", ""))
    assert len(commands) > 60
    app = build(overview=False)
    for command in commands:
        app.parse_args(shlex.split(command, comments=True), exit_on_error=False)


def test_registry_examples_are_valid():
    for page, block in blocks("toml"):
        settings = tomllib.loads(block)
        for server in settings.get("servers", {}).values():
            if "command" not in server:  # an excerpt may leave out the address
                server.setdefault("url", "https://example.com/mcp")
        parse(Registry, settings, source=page.name)


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, f"{page.name}: {path}#{anchor}"
