import json
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.authorization import approve
from tests.support.dashboard import error_of
from tests.support.scripted import tool

MCPS = "/api/config/mcps"
GIT = {"name": "git", "command": "uvx", "args": ["git"], "env": {"A": "${B}"}, "enabled": True}
RAW_TOKEN = "ghp_" + "a1B2c3D4e5" * 4
TOOLS = [tool("search", {"q": "string"}, read_only=True), tool("post", {"text": "string"})]


def call(client, name, **arguments):
    return client.post("/api/servers/chat/call", json={"tool": name, "arguments": arguments})


@pytest.fixture
def chat(workspace, scripted):
    server = scripted([*TOOLS, tool("wipe"), tool("fail", does={"error": "boom"})])
    workspace.add("chat", server, agents=True, tools={"search": "allow", "wipe": "block"})
    workspace.sync()
    return server


def test_a_server_is_created_read_updated_and_deleted(api, workspace):
    created = api.post(MCPS, json=GIT)
    assert created.status_code == 201
    assert created.json().items() >= GIT.items()
    assert api.get(MCPS).json() == [api.get(f"{MCPS}/git").json()] == [created.json()]

    api.patch(f"{MCPS}/git", json={"env": {"C": "d"}, "tools": {"x": "block"}, "timeout": 5})
    api.put(f"{MCPS}/git", json=GIT | {"env": {"C": "e"}, "enabled": False})
    assert tomllib.loads(workspace.registry_path.read_text())["servers"]["git"] == {
        "command": "uvx",
        "args": ["git"],
        "env": {"C": "e"},
        "tools": {"x": "block"},
        "timeout": 5,
        "enabled": False,
    }

    assert api.delete(f"{MCPS}/git").status_code == 204
    assert api.get(MCPS).json() == []


@pytest.mark.parametrize("settings", [GIT, {"name": "git", "url": "http://127.0.0.1:1/mcp"}])
def test_what_was_read_can_be_sent_back_and_changes_nothing(api, workspace, settings):
    read = api.post(MCPS, json=settings).json()
    before = workspace.registry_path.read_text()
    assert api.put(f"{MCPS}/git", json=read).json() == read
    assert workspace.registry_path.read_text() == before


def test_the_description_asks_for_a_token_everywhere_but_at_healthz(api):
    document = api.get("/openapi.json").json()
    [[required]] = document["security"]
    assert document["components"]["securitySchemes"][required]["scheme"] == "bearer"
    exempt = [path for path, at in document["paths"].items() if "security" in at.get("get", {})]
    assert exempt == ["/healthz"]


def test_errors_are_json_with_a_stable_code(api):
    api.post(MCPS, json=GIT)
    assert error_of(api.post(MCPS, json=GIT)) == (409, "name_in_use")
    assert error_of(api.get(f"{MCPS}/gti")) == error_of(api.get("/api/x")) == (404, "not_found")
    assert error_of(api.delete(MCPS)) == (405, "method_not_allowed")
    assert error_of(api.post(MCPS, json=[])) == (422, "invalid_request")
    broken = api.post(MCPS, content="{", headers={"content-type": "application/json"})
    assert error_of(broken) == (422, "invalid_request")
    misspelt = api.patch(f"{MCPS}/git", json={"timout": 5})
    assert error_of(misspelt) == (422, "invalid_settings")
    assert misspelt.json()["error"]["field"] == "timout"
    assert 'Did you mean "timeout"?' in misspelt.json()["error"]["message"]


def test_no_answer_holds_a_secret(api, workspace, scripted):
    value = "correct-horse-battery"
    server = scripted([tool("leak", does={"environment": True})])
    env = {"KEY": "${secret:key}", "GITHUB_TOKEN": RAW_TOKEN}
    answers = [
        api.put("/api/secrets/key", json={"value": value}),
        api.put("/api/secrets/key", json={"value": value, "misspelt": value}),
        api.put("/api/secrets/key", json={"value": [value]}),
        created := api.post(MCPS, json={"name": "chat", **server.entry, "env": env}),
        api.post(MCPS, json={"name": "other", "url": f"ftp://x/?token={RAW_TOKEN}"}),
        leaked := call(api, "leak"),
    ]
    workspace.add("typed", {"command": "x", "env": {"GITHUB_TOKEN": RAW_TOKEN}})
    paths = [MCPS, "/api/secrets", "/api/secrets/key/uses", "/api/log", "/api/doctor", "/doctor"]
    paths += ["/servers", "/servers/typed", "/servers/typed/edit", "/secrets", "/secrets/key"]
    answers += [api.get(path).raise_for_status() for path in paths]

    assert "compromised" in created.json()["warnings"][0]
    assert leaked.json()["structuredContent"]["env"]["KEY"] == "***"
    assert [a.url for a in answers if value in a.text or RAW_TOKEN in a.text] == []


def test_a_project_inherits_the_global_policy_until_it_has_its_own(api, tmp_path):
    everywhere = {"mode": "allow_all", "allowed": [], "denied": ["mcp__git__reset"]}
    own = {"mode": "deny_all", "allowed": ["mcp__git__log"], "denied": []}
    api.put("/api/config/tool-policies", json={"global": everywhere})
    policies = api.put("/api/config/tool-policies", json={"chat": own}).json()
    assert policies == {"global": everywhere, "session": None, "chat": own, "http": None}

    path = "/api/projects/shop/tool-policy"
    assert error_of(api.get(path)) == (404, "not_found")
    api.post("/api/projects", json={"name": "shop", "path": str(tmp_path)})
    assert api.get(path).json() == everywhere | {"inherited": True}
    assert api.put(path, json=own).json() == own | {"inherited": False}
    assert api.put(path, json=api.get(path).json()).json() == own | {"inherited": False}
    assert error_of(api.put(path, json={"mode": "some"})) == (422, "invalid_settings")
    api.delete(path)
    assert api.get(path).json() == everywhere | {"inherited": True}


def test_testing_lists_and_syncing_generates(api, workspace, scripted):
    api.post(MCPS, json={"name": "chat", **scripted(TOOLS).entry})
    listed = api.post("/api/servers/chat/test").json()
    assert {tool["name"] for tool in listed["tools"]} == {"search", "post"}
    assert not (workspace.root / "catalog/chat.py").exists()
    assert api.post("/api/sync?server=chat").json()["ok"]
    assert "def search(" in (workspace.root / "catalog/chat.py").read_text()


def test_a_server_that_cannot_start_says_why(api):
    api.post(MCPS, json={"name": "chat", "command": "no-such-program-here"})
    failed = api.post("/api/servers/chat/test")
    assert error_of(failed) == (424, "server_unavailable")
    assert "no-such-program-here" in failed.text
    assert not api.post("/api/sync").json()["ok"]


def test_a_call_answers_with_the_tools_own_result(api, chat):
    assert call(api, "post", text="hi").json()["structuredContent"] == {"text": "hi"}
    assert call(api, "fail").json()["isError"] is True
    assert error_of(call(api, "post", text=5)) == (422, "invalid_arguments")
    assert [each["name"] for each in chat.calls()] == ["post", "fail"]


def test_a_refusal_is_short_and_says_what_to_send(api, chat):
    assert len(call(api, "token=a1b2c3d4e5f6g7 " * 100_000).text) < 30_000
    as_a_form = api.post("/api/servers/chat/call", data={"tool": "search"})
    assert "Content-Type: application/json" in as_a_form.json()["error"]["message"]


def test_an_unanswered_write_is_sent_once_f11(api, workspace, scripted):
    server = scripted([tool("post", does={"drop": True})])
    workspace.add("chat", server)
    assert error_of(call(api, "post")) == (424, "outcome_unknown")
    assert len(server.calls()) == 1


def test_an_agent_calls_only_under_its_own_rules_f35(site, workspace, chat):
    workspace.set("personas.poster.tools", ["mcp__chat__post"])
    agent = site.client(site.token("bot"))
    offered = {each["name"]: each["rule"] for each in agent.get("/api/tools").json()}
    assert offered == {"search": "allow", "post": "ask", "fail": "ask"}

    assert error_of(call(agent, "wipe")) == (403, "blocked")
    assert error_of(call(site.client(site.token("bold", no_ask=True)), "wipe")) == (403, "blocked")
    for number, grant in enumerate([{"persona": "poster"}, {"locked_down": True}]):
        limited = site.client(site.token(f"limited{number}", **grant))
        assert error_of(call(limited, "search")) == (403, "blocked")
    insisting = agent.post("/api/servers/chat/call", json={"tool": "post", "approved": True})
    assert insisting.status_code == 422
    assert chat.calls() == []

    assert call(agent, "search", q="x").status_code == 200
    assert {entry["caller"] for entry in agent.get("/api/log").json()["calls"]} == {"agent:bot"}
    workspace.set("servers.chat.agents", False)
    assert error_of(call(agent, "search")) == (403, "blocked")
    assert chat.calls() == [{"name": "search", "arguments": {"q": "x"}}]


def test_an_approval_covers_one_call_with_those_arguments(site, api, chat):
    agent = site.client(site.token("bot"))
    assert error_of(call(agent, "post", text="hi")) == (403, "approval_needed")
    [item] = api.get("/api/inbox").json()
    assert item["arguments"] == {"text": "hi"}
    assert agent.post(f"/api/inbox/{item['id']}/approve").status_code == 403
    assert api.post(f"/api/inbox/{item['id']}/approve").status_code == 200

    assert error_of(call(agent, "post", text="other")) == (403, "approval_needed")
    with ThreadPoolExecutor(6) as pool:
        statuses = pool.map(lambda _: call(agent, "post", text="hi").status_code, range(6))
    assert sorted(statuses) == [200, *[403] * 5]

    other = api.get("/api/inbox").json()[0]
    api.post(f"/api/inbox/{other['id']}/deny")
    assert error_of(call(agent, "post", text="other")) == (403, "blocked")
    assert chat.calls() == [{"name": "post", "arguments": {"text": "hi"}}]


def test_sign_in_comes_back_without_a_credential_and_can_be_undone(site, api, workspace, protected):
    workspace.add("chat", protected(TOOLS), oauth=True)
    assert error_of(call(api, "search")) == (424, "sign_in_required")
    back = approve(api.post("/api/servers/chat/sign-in").json()["link"])
    assert site.client().get(back.replace("state=", "state=x")).status_code == 400
    assert "Signed in as ada@example.com" in site.client().get(back).text
    assert call(api, "search").status_code == 200
    assert api.delete("/api/servers/chat/sign-in").json()["revoked"]
    assert api.get(f"{MCPS}/chat").json()["status"]["sign_in"] == "signed_out"


def test_the_log_pages_and_metrics_count(site, api, chat):
    for name in ("search", "search", "fail"):
        call(api, name)
    api.post("/api/servers/made-up/call", json={"tool": "x"})
    first = api.get("/api/log?server=chat&limit=2").json()
    rest = api.get(f"/api/log?server=chat&before={first['older']}").json()
    assert [c["tool"] for c in first["calls"] + rest["calls"]] == ["fail", "search", "search"]

    scraped = site.client(site.token("prometheus", locked_down=True)).get("/metrics").text
    samples = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(scraped)
        for sample in family.samples
    }
    assert samples["mcp_actions_calls_total", "chat", "ok"] == 2
    assert samples["mcp_actions_calls_total", "chat", "tool_error"] == 1
    assert samples["mcp_actions_call_duration_seconds_count", "chat"] == 3
    assert "made-up" not in scraped


def test_a_broken_registry_is_reported_and_the_server_stays_up(api, workspace):
    workspace.registry_path.write_text("[servers")
    assert "not valid TOML" in api.get(MCPS).json()["error"]["message"]
    assert "not valid TOML" in api.get("/servers").text
    assert "not valid TOML" in api.get("/doctor").text
    assert api.get("/healthz").json() == {"status": "ok"}


def test_odd_values_pass_exactly_and_do_not_break_the_inbox(site, api, chat):
    arguments = {"text": "half \ud800", "big": 10**30}
    body = json.dumps({"tool": "post", "arguments": arguments})
    agent = site.client(site.token("bot"))

    def post():
        headers = {"content-type": "application/json"}
        return agent.post("/api/servers/chat/call", content=body, headers=headers)

    assert error_of(post()) == (403, "approval_needed")
    assert r"half \ud800" in api.get("/inbox").text
    [item] = api.get("/api/inbox").json()
    assert api.post(f"/api/inbox/{item['id']}/approve").json()["arguments"] == arguments
    assert post().json()["structuredContent"] == arguments
