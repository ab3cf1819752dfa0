"""The code in the README and the docs works as it stands."""

import re
import shlex
import sys
import tomllib
from pathlib import Path

from mcp_actions.cli.app import build
from mcp_actions.registry.base import parse
from mcp_actions.registry.records import Registry

REPOSITORY = Path(__file__).parents[1]
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(language):
    for page in PAGES:
        found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)
        yield from ((page, block) for block in found)


def test_python_examples_run(demo_workspace, prefect_api):
    workspace = demo_workspace
    workspace.add("git", {"command": "mcp-server-git"})
    workspace.sync("git")
    workspace.set("personas.backoffice.tools", ["*"])
    workspace.run("git", "init", "-q")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    workspace.run("git", *author, "commit", "--allow-empty", "-m", "The first commit")

    examples = [block for _, block in blocks("python")]
    scripts = [workspace.script(block, f"example_{n}.py") for n, block in enumerate(examples)]
    env = {"PREFECT_API_URL": prefect_api}
    done = workspace.python(
        """
        import runpy, sys
        for script in sys.argv[1:]:
            sys.argv = [script, "."]
            runpy.run_path(script, run_name="__main__")
        """,
        *scripts,
        env=env,
    )
    assert "The first commit" in done.stderr
    tests = [script for script in scripts if "def test_" in script.read_text()]
    workspace.run(sys.executable, "-m", "pytest", "-p", "no:schemathesis", *tests, env=env)


def test_commands_parse():
    lines = [line for _, block in blocks("sh") for line in block.replace("\\\n", "").splitlines()]
    commands = [re.search(r"(?:^|\| )mcp-actions (.*?)(?: [<>|&].*)?$", line) for line in lines]
    assert sum(map(bool, commands)) > 30
    app = build(overview=False)
    for command in filter(None, commands):
        app.parse_args(shlex.split(command[1], comments=True), exit_on_error=False)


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
