"""The tools of the server `actions`."""

import json
import subprocess

import pytest

from mcp_actions.agents.gateway.builtin import DEFINITIONS
from mcp_actions.caller import PERSON
from mcp_actions.operations import log
from mcp_actions.policy.built_in import NAMES
from tests.support.gateway import approving, only, text_of
from tests.support.scripted import tool

pytestmark = only("http-modern")

CHAT = {"context": "chat"}
TOKEN = "ghp_" + "a1B2c3D4e5" * 4


@pytest.fixture
def agent(connect):
    return connect(server="actions", caller=CHAT, answer=approving)


@pytest.fixture
def shop(workspace, tmp_path):
    folder = tmp_path / "shop"
    (folder / "src").mkdir(parents=True)
    workspace.set("projects.shop.path", str(folder))
    return folder


def data(result):
    assert not result.get("isError"), text_of(result)
    return json.loads(text_of(result))


def test_a_session_has_them_only_once_allowed(workspace, connect):
    session = connect()
    assert session.tools() == {}
    assert "off in the session context" in text_of(session.call("actions__list_servers"))

    workspace.set("policy.session", {"mode": "allow_all", "allowed": ["mcp__actions__list_s*"]})

    assert data(session.call("actions__list_servers")) == {"servers": []}
    assert connect(server="actions", caller=CHAT).tools().keys() == DEFINITIONS.keys() == {*NAMES}


def test_servers_are_made_tested_changed_and_removed(workspace, scripted, agent):
    server = scripted([tool("echo")])

    made = data(agent.call("create_server", name="crm", **server.entry, env={"API_TOKEN": TOKEN}))
    assert "compromised" in made["warnings"][0] and TOKEN not in json.dumps(made)
    assert TOKEN not in workspace.registry_path.read_text()
    assert data(agent.call("test_server", name="crm"))["tools"] == ["echo"]
    [listed] = data(agent.call("list_servers"))["servers"]
    assert "workflows only" in listed["withheld"]
    assert data(agent.call("explain", server="crm", tool="echo"))["rule"] == "block"
    assert "workflows only" in text_of(agent.call("execute_tool", name="crm__echo"))
    assert data(agent.call("update_server", name="crm", timeout=5))["changed"] == ["timeout"]
    assert data(agent.call("update_settings", log_days=7))["log_days"] == 7
    data(agent.call("delete_server", name="crm"))

    assert workspace.open().registry.servers == {}
    assert len(agent.questions) == 4


def test_none_widens_access_or_moves_a_secret_unasked(workspace, scripted, connect):
    server = scripted([tool("echo")])
    workspace.add("crm", server, agents=True, enabled=False)
    named = ["update_server", "create_server", "update_settings"]
    workspace.set("personas.admin.tools", [f"mcp__actions__{name}" for name in named])
    agent = connect(
        server="actions",
        caller=CHAT | {"persona": "admin", "no_ask": True},
        answer=lambda *_: {"action": "decline"},
    )
    data(agent.call("update_server", name="crm", timeout=5))
    before = workspace.registry_path.read_text()

    for widening in ({"default": "allow"}, {"tools": {"*": "allow"}}):
        assert agent.call("update_server", name="crm", **widening)["isError"]
    assert agent.call("create_server", name="new", command="x", agents=True)["isError"]
    assert agent.call("update_settings", policy={"mode": "allow_all"})["isError"]
    assert agent.questions == []
    assert "declined" in text_of(agent.call("update_server", name="crm", args=["other.py"]))
    assert "declined" in text_of(agent.call("update_server", name="crm", enabled=True))
    assert "declined" in text_of(agent.call("create_server", name="new", **server.entry))

    assert workspace.registry_path.read_text() == before


def test_their_calls_are_logged(workspace, agent):
    agent.call("list_skills")
    workspace.close()
    [entry] = log.calls(workspace.open(), PERSON).calls
    assert (entry.server, entry.tool, entry.outcome) == ("actions", "list_skills", "ok")


def test_skills_reach_projects_and_clobber_nothing(workspace, scripted, agent, shop):
    workspace.add("crm", scripted([tool("echo")]), agents=True)
    (shop / ".mcp.json").write_text('{"mcpServers": {"theirs": {"command": "x"}}}')
    theirs = shop / ".claude/skills/review/SKILL.md"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("Their own.")
    for name in ("review", "release", "triage"):
        data(agent.call("create_skill", name=name, description="When: x\n---", instructions="Do."))
    assert agent.call("create_skill", name="../up", description="", instructions="")["isError"]

    assert data(agent.call("sync_all"))["servers"] == [{"name": "crm", "tools": 1}]
    edited = shop / ".agents/skills/triage/SKILL.md"
    edited.write_text("Edited here.")
    data(agent.call("update_skill", name="review", instructions="Do better."))
    data(agent.call("delete_skill", name="release"))
    [report] = data(agent.call("sync_all"))["projects"]

    assert data(agent.call("list_skills"))["skills"][0] == {
        "name": "review",
        "description": "When: x\n---",
        "instructions": "Do better.",
    }
    assert (shop / ".agents/skills/review/SKILL.md").read_text().endswith("\nDo better.\n")
    assert (theirs.read_text(), edited.read_text()) == ("Their own.", "Edited here.")
    assert len(report["kept"]) == 2 and not list(shop.glob("*/skills/release"))
    entries = json.loads((shop / ".mcp.json").read_text())["mcpServers"]
    assert (
        list(entries) == ["theirs", "mcp-actions"] and "gateway" in entries["mcp-actions"]["args"]
    )
    assert workspace.open().listings.pinned("crm") is None


@pytest.mark.parametrize("repository", [True, False])
def test_project_files_stay_inside_and_unignored(workspace, agent, shop, tmp_path, repository):
    if repository:
        subprocess.run(["git", "init", "--quiet", shop], check=True)
    files = {".gitignore": ".env\n", ".env": "hidden", "src/app.py": "print()", "CLAUDE.md": "Old"}
    for name, text in files.items():
        (shop / name).write_text(text)
    (tmp_path / "outside").write_text("hidden")
    (shop / "way-out").symlink_to(tmp_path / "outside")
    (shop / "alias").symlink_to(shop / ".env")

    listed = data(agent.call("list_project_files", project="shop"))["paths"]
    assert listed == [".gitignore", "CLAUDE.md", "src/app.py"]
    assert data(agent.call("list_project_files", project="shop", folder="src"))["total"] == 1
    assert (
        data(agent.call("read_project_file", project="shop", path="src/app.py"))["text"]
        == "print()"
    )
    for path in (
        ".env",
        "alias",
        "way-out",
        "../outside",
        str(tmp_path / "outside"),
        ".git/config",
        "\0",
    ):
        assert "is not a file of project" in text_of(
            agent.call("read_project_file", project="shop", path=path)
        )

    assert data(agent.call("get_project_memory", project="shop"))["text"] == "Old"
    (shop / ".gitignore").write_text(".env\nCLAUDE.md\n")
    (shop / "AGENTS.md").symlink_to(shop / ".env")
    assert data(agent.call("get_project_memory", project="shop"))["text"] == "Old"
    (shop / "AGENTS.md").unlink()
    (shop / "AGENTS.md").write_text("New")
    assert data(agent.call("get_project_memory", project="shop"))["text"] == "New"


def test_a_projects_session_reads_no_other_project(workspace, connect, shop, tmp_path):
    (shop / "AGENTS.md").write_text("Ours")
    workspace.set("projects.other.path", str(workspace.root))
    agent = connect(server="actions", caller=CHAT | {"project": "other"})

    assert "sees no other" in text_of(agent.call("get_project_memory", project="shop"))
    assert len(data(agent.call("list_projects"))["projects"]) == 2


def test_execute_tool_asks_about_the_tool_that_it_runs(workspace, scripted, connect):
    server = scripted([tool("post")])
    workspace.add("chat", server, agents=True)
    workspace.sync()
    agent = connect(server="actions", caller=CHAT, answer=lambda *_: {"action": "cancel"})

    assert "inbox approve" in text_of(agent.call("execute_tool", name="chat__post"))
    agent.answer = approving
    data(agent.call("execute_tool", name="chat__post"))

    asked = [question["params"]["message"].split()[1] for question in agent.questions]
    assert asked == ["chat.post"] * 2 and len(server.calls()) == 1
