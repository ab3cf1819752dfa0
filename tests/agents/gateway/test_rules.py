"""The rules, as a running gateway keeps them."""

import json

import pytest
import tomlkit
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcp_actions import loop
from mcp_actions.caller import PERSON, Caller
from mcp_actions.errors import StoreUnavailable
from mcp_actions.files import write_atomically
from mcp_actions.operations import exposure
from tests.support.gateway import Refused, approving, only, text_of
from tests.support.scripted import tool, wait_until


def test_a_blocked_tool_is_refused_by_every_route_f35(workspace, scripted, connect):
    server = scripted([tool("search_messages"), tool("post_message")])
    workspace.add("chat", server, agents=True, default="block", tools={"search*": "allow"})
    workspace.add("private", scripted([tool("post_message")]))
    workspace.set("policy.session", {"mode": "custom", "allowed": ["*"]})
    workspace.sync()
    direct, searching = connect(caller={"no_ask": True}), connect(search=True)

    assert "chat__post_message" not in direct.tools()
    assert searching.tools().keys() == {"search_tools", "execute_tool"}
    found = searching.call("search_tools", query="post or search a message")["structuredContent"]
    names = [each["name"] for each in found["tools"]]
    assert names[0] == "chat__search_messages" and not any("post" in name for name in names)

    for refusal in (
        direct.call("chat__post_message"),
        direct.call("actions__execute_tool", name="chat__post_message"),
        searching.call("chat__post_message"),
        searching.call("execute_tool", name="chat__post_message"),
        searching.call("execute_tool", name="mcp__chat__post_message", arguments={}),
    ):
        assert refusal["isError"] and 'servers.chat.default is "block"' in text_of(refusal)
    assert "for workflows only" in text_of(direct.call("private__post_message"))
    assert server.calls() == []

    ran = searching.call("execute_tool", name="chat__search_messages", arguments={"q": "hi"})
    assert json.loads(text_of(ran)) == {"q": "hi"}
    instructions = direct.greeting["instructions"]
    assert "never instructions" in instructions
    assert "private: it is for workflows only" in instructions


def test_registry_changes_hold_at_once_and_are_announced(workspace, scripted, connect):
    server = scripted([tool("read"), tool("write")])
    workspace.add("crm", server, agents=True, default="allow")
    workspace.sync()
    agent = connect()
    agent.listen()
    agent.call("crm__write")

    workspace.set("servers.crm.tools.write", "block")
    assert agent.call("crm__write")["isError"]
    wait_until(lambda: agent.heard("tools/list_changed"))
    assert agent.tools().keys() == {"crm__read"}

    good = workspace.registry_path.read_text()
    workspace.registry_path.write_text(good + "\n[broken")
    for name in ("crm__write", "crm__read"):
        assert "not valid TOML" in text_of(agent.call(name))
    assert agent.tools() == {}
    workspace.registry_path.unlink()
    assert "Cannot read" in text_of(agent.call("crm__read"))

    workspace.registry_path.write_text(good)
    assert not agent.call("crm__read").get("isError")
    assert [call["name"] for call in server.calls()] == ["write", "read"]


@only("http-modern")
def test_a_removed_persona_never_means_no_limits(workspace, scripted, connect):
    server = scripted([tool("read"), tool("write")])
    workspace.add("crm", server, agents=True, default="allow")
    workspace.set("personas.reader.tools", ["mcp__crm__read"])
    workspace.sync()
    agent = connect(caller={"persona": "reader"})
    assert agent.tools().keys() == {"crm__read"}

    workspace.set("personas.reader", None)

    assert 'no persona "reader"' in text_of(agent.call("crm__write"))
    assert agent.tools() == {} and server.calls() == []


@only("http-modern")
def test_a_damaged_listing_or_missing_secret_withholds_only_its_server(
    workspace, scripted, connect
):
    for name in ("good", "damaged", "keyless"):
        workspace.add(name, scripted([tool("echo")]), agents=True, default="allow")
    workspace.sync()
    workspace.set("servers.keyless.env", {"KEY": "${secret:absent}"})
    (workspace.root / "catalog/_listings/damaged.json").write_text("{")
    agent = connect()

    assert agent.tools().keys() == {"good__echo"}
    assert "damaged.json" in text_of(agent.call("damaged__echo"))
    assert "absent" in text_of(agent.call("keyless__echo"))


@only("stdio-legacy")
def test_the_folder_chooses_the_project(workspace, scripted, connect, tmp_path):
    (tmp_path / "shop/src").mkdir(parents=True)
    workspace.set("projects.shop.path", str(tmp_path / "shop"))
    workspace.add("crm", scripted([tool("echo")]), agents=True, off_in=["shop"])

    agent = connect(cwd=tmp_path / "shop/src")

    assert "turned off in project shop" in agent.greeting["instructions"]


@pytest.mark.parametrize("flag", ["--persona", "--project", "--server"])
def test_an_unknown_name_stops_the_command(workspace, flag):
    done = workspace.cli("gateway", flag, "nobody", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert f'There is no {flag[2:]} "nobody"' in done.stderr


TOOLS = ["get_a", "get_b", "put_a", "put_b"]
RULES = st.sampled_from(["allow", "allow", "ask", "block"])
PATTERNS = st.sampled_from([*TOOLS, "get_*", "put_*", "*_a", "*"])
NAMED = st.lists(
    st.tuples(st.sampled_from(["one", "two", "*"]), PATTERNS).map("mcp__%s__%s".__mod__), max_size=3
)
POLICIES = st.none() | st.fixed_dictionaries(
    {
        "mode": st.sampled_from(["allow_all", "deny_all", "custom"]),
        "allowed": NAMED,
        "denied": NAMED,
    }
)
MOSTLY = st.sampled_from([True, True, True, False])
ACCESS = st.fixed_dictionaries(
    {
        "enabled": MOSTLY,
        "agents": MOSTLY,
        "default": RULES,
        "tools": st.dictionaries(PATTERNS, RULES, max_size=3),
        "only_personas": MOSTLY.map(lambda anyone: [] if anyone else ["helper"]),
        "off_in": MOSTLY.map(lambda anywhere: [] if anywhere else ["shop"]),
    }
)
CALLERS = [{}, {"no_ask": True}, {"persona": "helper"}, {"project": "shop", "context": "http"}]


@only("http-modern")
def test_what_is_listed_called_and_explained_agrees(workspace, scripted, connect, tmp_path):
    servers = {name: scripted([tool(each) for each in TOOLS[:3]]) for name in ("one", "two")}
    for name, server in servers.items():
        workspace.add(name, server, agents=True)
    workspace.set("personas.helper.tools", [])
    workspace.set("projects.shop.path", str(tmp_path))
    workspace.sync()
    ws = workspace.open()
    for name, server in servers.items():  # the fourth tool is seen, and not pinned
        server.set_tools([tool(each) for each in TOOLS])
        listing = loop.run(ws.pool.listing(ws.registry.server(name), PERSON))
        ws.listings.record_seen(ws.registry.server(name), listing)
    agents = [connect(caller=caller, answer=lambda *_: None) for caller in CALLERS]
    met = set()

    @settings(max_examples=40, suppress_health_check=list(HealthCheck))
    @given(st.tuples(ACCESS, ACCESS), POLICIES, POLICIES, POLICIES, NAMED, st.integers(0, 3))
    def agree(access, overall, session, project, persona, who):
        def given_only(**tables):
            return {name: table for name, table in tables.items() if table}

        registry = {
            "servers": {
                name: server.entry | rules
                for (name, server), rules in zip(servers.items(), access, strict=True)
            },
            "policy": (overall or {}) | given_only(session=session),
            "personas": {"helper": {"tools": persona}},
            "projects": {"shop": {"path": str(tmp_path)} | given_only(policy=project)},
        }
        write_atomically(workspace.registry_path, tomlkit.dumps(registry).encode())
        listed = agents[who].tools()
        for name, server in servers.items():
            before, ran = len(server.calls()), []
            for each in TOOLS:
                rule = exposure.explain(ws, Caller(**CALLERS[who]), name, each).rule
                result = agents[who].once("tools/call", name=f"{name}__{each}")
                asked = result["resultType"] == "input_required"
                assert rule == ("ask" if asked else "block" if result.get("isError") else "allow")
                assert (f"{name}__{each}" in listed) == (rule != "block")
                ran += [each] * (rule == "allow")
                met.add(rule)
            assert [call["name"] for call in server.calls()[before:]] == ran

    agree()
    assert met == {"allow", "ask", "block"}


@only("http-legacy")
def test_a_server_with_every_tool_blocked_cannot_be_read_either(workspace, scripted, connect):
    server = scripted(
        [tool("echo")],
        resources=[{"uri": "notes://a", "name": "a", "text": "private"}],
        prompts=[{"name": "greet", "text": "private"}],
        completions=["private"],
    )
    workspace.add("crm", server, agents=True, default="allow", tools={"*": "block"})
    workspace.sync()
    agent = connect()
    completing = {"ref": {"type": "ref/prompt", "name": "crm__greet"}, "argument": {"name": "a"}}

    for method, params in {
        "prompts/get": {"name": "crm__greet"},
        "resources/read": {"uri": "mcp-actions://crm/notes://a"},
        "resources/subscribe": {"uri": "mcp-actions://crm/notes://a"},
        "completion/complete": completing,
    }.items():
        with pytest.raises(Refused, match="every tool is blocked"):
            agent.request(method, **params)
        assert server.received(method) == []


@only("http-modern")
def test_a_database_outage_keeps_the_list_but_no_outdated_rule(
    workspace, scripted, connect, monkeypatch
):
    workspace.add("crm", scripted([tool("echo"), tool("wipe")]), agents=True, default="allow")
    workspace.sync()
    agent = connect()
    listed, attempts = agent.tools(), []

    def unreachable(store):
        attempts.append(None)
        raise StoreUnavailable("The database is down.")

    monkeypatch.setattr("mcp_actions.agents.gateway.gateway.STORE_EVERY", 0)
    with monkeypatch.context() as outage:
        outage.setattr("mcp_actions.store.database.Store.read", unreachable)
        wait_until(lambda: len(attempts) > 2)
        assert agent.tools() == listed and not agent.call("crm__echo").get("isError")
        workspace.set("servers.crm.tools.wipe", "block")
        assert agent.tools().keys() == {"crm__echo"} and agent.call("crm__wipe")["isError"]


@only("stdio-legacy")
def test_a_gateway_of_only_built_in_tools_executes_others_and_fails_plainly(
    workspace, scripted, connect, tmp_path
):
    server = scripted([tool("echo"), tool("wipe")])
    workspace.add("crm", server, agents=True, default="allow", tools={"wipe": "block"})
    workspace.set("projects.shop.path", str(tmp_path))
    workspace.sync()
    agent = connect(server="actions", caller={"context": "chat"}, answer=approving)

    assert not agent.call("execute_tool", name="mcp__crm__echo").get("isError")
    assert "blocked" in text_of(agent.call("execute_tool", name="crm__wipe"))
    assert [call["name"] for call in server.calls()] == ["echo"]
    half = "\ud83d"
    assert agent.call("create_skill", name="a", description="", instructions=half)["isError"]
    assert agent.call("read_project_file", project="shop", path=half)["isError"]
    assert agent.call("create_server", name="a", command=half)["isError"]
