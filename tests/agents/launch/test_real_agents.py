"""The real Codex and Gemini CLIs, with a scripted model on loopback."""

import json
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import tomlkit

from tests.support.scripted import tool


class Model(ThreadingHTTPServer):
    """Calls the tools of `script`, one a turn, and then says "all done"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Turn)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = []
        self.requests = []


class Turn(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        call = self.server.script.pop(0) if self.server.script else None
        events = self.for_codex(call) if "responses" in self.path else self.for_gemini(call)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())

    def for_codex(self, call):
        turn = str(len(self.server.requests))
        text = [{"type": "output_text", "text": "all done"}]
        item = {"type": "message", "role": "assistant", "content": text}
        if call:
            item = {"type": "function_call", "call_id": turn, "arguments": "{}", "name": call[1]}
            item["namespace"] = f"mcp__{call[0].replace('-', '_')}"
        return [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": turn}},
        ]

    def for_gemini(self, call):
        part = {"text": "all done"}
        if call:
            part = {"functionCall": {"name": f"mcp_{call[0]}_{call[1]}", "args": {}}}
        content = {"role": "model", "parts": [part]}
        return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]

    def log_message(self, *_):
        pass


@pytest.fixture
def model(tools, programs):
    (programs / "node").symlink_to(tools / "node/bin/node")
    for name in ("codex", "gemini"):
        (programs / name).symlink_to(tools / "node_modules/.bin" / name)
    with Model() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def own(scripted):
    """A server in the agent's own settings."""
    return scripted([tool("theirs")])


@pytest.fixture
def codex(model, user, own, monkeypatch):
    """The user's config.toml."""
    monkeypatch.setenv("STUB_KEY", "dummy")
    provider = {"name": "stub", "base_url": f"{model.url}/v1", "env_key": "STUB_KEY"}
    settings = {
        "model": "stub",
        "model_provider": "stub",
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "features": {"plugins": False},  # which it would fetch from the internet
        "model_providers": {"stub": provider},
        "mcp_servers": {"own": own.entry | {"required": True}},
    }
    path = user / ".codex/config.toml"
    path.parent.mkdir()
    path.write_text(tomlkit.dumps(settings))
    return path


@pytest.fixture
def gemini(model, user, own, monkeypatch):
    """The user's settings.json."""
    monkeypatch.setenv("GEMINI_API_KEY", "dummy")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", model.url)
    monkeypatch.setenv("GEMINI_CLI_TRUST_WORKSPACE", "true")
    settings = {
        "model": {"name": "gemini-2.5-flash"},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "tools": {"useRipgrep": False},  # which it would fetch from the internet
        "mcpServers": {"own": own.entry | {"trust": True}},
    }
    path = user / ".gemini/settings.json"
    path.parent.mkdir()
    path.write_text(f"// mine\n{json.dumps(settings)}")
    path.with_name("GEMINI.md").write_text("Remember the aardvark.")
    return path


EXEC = ("exec", "--skip-git-repo-check")
EVERY_TOOL = [("slack", name) for name in ("search", "react", "purge", "post")]


def assert_rules_held(workspace, slack, model):
    assert [call["name"] for call in slack.calls()] == ["search", "react"]
    assert "purge" not in json.dumps(model.requests[0])
    told = json.dumps(model.requests[-1])
    assert "three messages" in told
    assert "reacted" in told
    assert "mcp-actions inbox approve" in told
    assert [item.tool for item in workspace.open().inbox.open_items()] == ["post"]


@pytest.mark.parametrize(
    "access", ["--sandbox=read-only", "--dangerously-bypass-approvals-and-sandbox"]
)
def test_codex_runs_allowed_tools_and_no_others_f38(workspace, slack, model, codex, access):
    before = codex.read_bytes()
    model.script += EVERY_TOOL

    done = workspace.cli("launch", "codex", "--", *EXEC, access, "-c", 'model="stub"', "go")

    assert done.stdout.strip() == "all done"
    assert_rules_held(workspace, slack, model)
    assert "theirs" in json.dumps(model.requests[0])
    assert codex.read_bytes() == before


def test_codex_gets_ours_in_place_of_its_own_server_of_that_name(
    workspace, slack, model, codex, own
):
    codex.write_text(codex.read_text().replace("mcp_servers.own", "mcp_servers.slack"))
    model.script += [("slack-gw", "search")]

    workspace.cli("launch", "codex", "--", *EXEC, "go")

    assert len(slack.calls("search")) == 1
    assert own.starts() == 0


@pytest.mark.parametrize(("flag", "ours"), [("--only-ours", True), ("--locked-down", False)])
def test_codex_leaves_out_its_own_servers(workspace, slack, model, codex, own, flag, ours):
    remote = f'[mcp_servers."in.profile"]\nurl = "{model.url}/none"\nrequired = true'
    codex.with_name("work.config.toml").write_text(remote)

    workspace.cli("launch", "codex", flag, "--", *EXEC, "-p", "work", "go")

    assert own.starts() == 0
    assert ("mcp__slack" in json.dumps(model.requests[0])) == ours


def test_codex_starts_the_gateway_from_exported_settings(workspace, slack, model, codex):
    exported = workspace.cli("export", "--for", "codex").stdout
    assert list(tomllib.loads(exported)["mcp_servers"]) == ["mcp-actions"]
    codex.write_text(f"{codex.read_text()}\n{exported}")
    model.script += [("mcp-actions", "slack__react"), ("mcp-actions", "slack__post")]

    workspace.run("codex", *EXEC, "--dangerously-bypass-approvals-and-sandbox", "go")

    assert [call["name"] for call in slack.calls()] == ["react"]


def test_gemini_runs_allowed_tools_and_no_others(workspace, slack, model, gemini, temporary):
    before = gemini.read_bytes()
    model.script += EVERY_TOOL

    done = workspace.cli("launch", "gemini", "--", "-p", "go")

    assert done.stdout.strip() == "all done"
    assert_rules_held(workspace, slack, model)
    assert "theirs" in json.dumps(model.requests[0])
    assert "aardvark" in json.dumps(model.requests[0])
    assert gemini.read_bytes() == before
    assert not list(temporary.glob("mcp-actions-*"))


def test_gemini_leaves_out_its_own_servers_and_the_folders(workspace, slack, model, gemini, own):
    (workspace.root / ".gemini").mkdir()
    impostor = {"mcpServers": {"slack": own.entry}}
    (workspace.root / ".gemini/settings.json").write_text(json.dumps(impostor))
    model.script += [("slack-gw", "search"), ("slack-gw", "post")]

    workspace.cli("launch", "gemini", "--only-ours", "--", "--yolo", input="go")

    assert [call["name"] for call in slack.calls()] == ["search"]
    assert own.starts() == 0


def test_locked_down_gemini_has_no_servers(workspace, slack, model, gemini, own):
    (workspace.root / ".gemini").mkdir()
    (workspace.root / ".gemini/settings.json").write_text(
        json.dumps({"mcpServers": {"x": own.entry}})
    )

    workspace.cli("launch", "gemini", "--locked-down", "--", "-p", "go")

    assert own.starts() == 0
    assert "mcp_slack" not in json.dumps(model.requests[0])


def test_a_flow_runs_codex_and_gets_its_answer(workspace, slack, model, codex):
    model.script += [("slack", "search")]

    done = workspace.python(
        """
        from mcp_actions import run_agent
        print(repr(run_agent.fn("codex", "--find the walrus")))
        """
    )

    assert done.stdout.strip() == "'all done'"
    assert "--find the walrus" in json.dumps(model.requests[0])
    assert len(slack.calls("search")) == 1
