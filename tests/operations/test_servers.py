import pytest

from mcp_actions.caller import PERSON, Caller
from mcp_actions.errors import Blocked, InvalidSettings, NameInUse
from mcp_actions.operations import servers

URL = "https://crm.test/mcp"


@pytest.fixture
def ws(workspace):
    return workspace.open()


@pytest.mark.parametrize(
    ("name", "settings", "field"),
    [
        ("a b", {"command": "x"}, "name"),
        ("x", {}, "command"),
        ("x", {"url": "ftp://crm.test"}, "url"),
        ("x", {"url": URL, "headers": {"A": "${"}}, "headers.A"),
        ("x", {"command": "x", "timout": 1}, "timout"),
        ("x", {"command": "x", "args": [None]}, "args.0"),
        ("x", {"command": "x", "name": "y"}, "name"),
    ],
)
def test_an_error_names_its_field(ws, name, settings, field):
    with pytest.raises(InvalidSettings) as refused:
        servers.add(ws, PERSON, name, settings)
    assert refused.value.field == field


def test_only_an_admin_changes_servers_or_sees_their_settings(ws):
    servers.add(ws, PERSON, "x", {"command": "x"})
    for operation, *rest in (
        (servers.add, "y", {"command": "y"}),
        (servers.edit, "x", {"agents": True}),
        (servers.remove, "x"),
        (servers.disable, "x"),
    ):
        with pytest.raises(Blocked):
            operation(ws, Caller(), *rest)
    [view] = servers.list_servers(ws, Caller())
    assert (view.enabled, view.target, view.settings) == (True, "", {})


def test_a_form_full_of_defaults_writes_only_what_matters(workspace, ws):
    form = {"url": URL, "args": [], "env": {}, "cwd": None, "timeout": 60, "agents": False}
    servers.add(ws, PERSON, "x", form)
    assert workspace.registry_path.read_text().split() == ["[servers.x]", "url", "=", f'"{URL}"']


@pytest.mark.parametrize(
    ("before", "changes", "merge", "after"),
    [
        ({"command": "x", "args": ["a"], "agents": True}, {"url": URL}, True, {"agents": True}),
        ({"headers": {"A": "1"}}, {"headers": {"B": "2"}}, False, {"headers": {"B": "2"}}),
        ({"headers": {"A": "1"}}, {"headers": {"a": None}}, True, {}),
        ({"oauth": {"scopes": ["a"]}}, {"oauth": True}, True, {"oauth": {"scopes": ["a"]}}),
        ({"oauth": {"scopes": ["a"]}}, {"oauth": {"scopes": None}}, True, {"oauth": True}),
        ({"oauth": {"scopes": ["a"]}}, {"oauth": False}, True, {}),
        ({}, {"oauth": {"scopes": None}}, True, {}),
    ],
)
def test_edit_is_a_patch(ws, before, changes, merge, after):
    servers.add(ws, PERSON, "x", before if "command" in before else {"url": URL, **before})
    edited = servers.edit(ws, PERSON, "x", changes, merge=merge)
    assert edited.server.settings == {"url": URL, **after}


def test_a_form_that_sends_the_stars_back_keeps_the_token(workspace, ws):
    workspace.add("x", {"command": "x", "args": ["--token", "first-1", "--password", "second-2"]})
    shown = servers.show(ws, PERSON, "x").settings["args"]
    assert shown == ["--token", "***", "--password", "***"]
    servers.edit(ws, PERSON, "x", {"args": ["-v", *shown]}, merge=False)
    filled = ws.references.fill(ws.registry.server("x"), PERSON)
    assert filled.args == ("-v", "--token", "first-1", "--password", "second-2")


def test_a_pasted_token_overwrites_no_secret_and_a_refusal_stores_none(ws):
    ws.secrets.set("x_token", "somebody else's")
    [moved] = servers.add(ws, PERSON, "x", {"command": "x", "env": {"TOKEN": "pasted-1"}}).pasted
    with pytest.raises(NameInUse):
        servers.add(ws, PERSON, "x", {"command": "x", "env": {"TOKEN": "pasted-2"}})
    with pytest.raises(InvalidSettings):
        servers.add(ws, PERSON, "y", {"env": {"TOKEN": "pasted-3"}})
    assert {secret.name: ws.secrets.get(secret.name) for secret in ws.secrets.list()} == {
        "x_token": "somebody else's",
        moved.secret: "pasted-1",
    }


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "https://me:p%40ss@crm.test/mcp?api_key=a%2Fb%2Bc&v=1"},
        {"command": "x", "args": ["postgresql://app:p%40ss@db.test/x", "--token=a$b{c}"]},
        {"url": URL, "oauth": {"client_id": "app", "client_secret": "s3cr3t value"}},
        {"url": URL, "headers": {"Authorization": "Bearer a.b/c=", "Cookie": "a=1; b=2"}},
    ],
)
def test_the_server_gets_exactly_what_was_pasted(ws, settings):
    assert servers.add(ws, PERSON, "x", settings).pasted
    filled = ws.references.fill(ws.registry.server("x"), PERSON)
    assert servers.settings_of(filled) == settings
