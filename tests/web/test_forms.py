import html
import json
import re
import time
import tomllib
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_actions.caller import PERSON
from mcp_actions.operations import catalog, servers
from mcp_actions.store.call_log import Entry
from tests.support.authorization import approve
from tests.support.scripted import tool

IDLE = {"command": "never-run", "enabled": False}
SECRET = "correct-horse-battery"


def saved(workspace, *path):
    table = tomllib.loads(workspace.registry_path.read_text())
    for key in path:
        table = table[key]
    return table


def rows(group, *entries):
    """The fields of new rows, each given as (name, kind, text)."""
    names, kinds, texts = map(list, zip(*entries, strict=True))
    blank = [""] * len(entries)
    columns = {"name": names, "kind": kinds, "text": texts, "stored_as": blank, "kept": blank}
    return {f"{group}.{column}": values for column, values in columns.items()}


def test_a_mistake_shows_beside_its_field_and_keeps_what_was_typed(forms, workspace, scripted):
    server = scripted([tool("search")], "http", bearer=SECRET)
    typed = {"name": "crm", "kind": "address", "url": "ftp://x", "agents": "on", "timeout": "9"}
    headers = rows("headers", ("Authorization", "secret", f"Bearer {SECRET}"), ("X-A", "text", "b"))
    again = forms.submit(forms.open("/add"), typed | headers)

    assert (again.status, list(again.mistakes)) == (422, ["url"])
    assert all(again.fields[name] == [value] for name, value in typed.items())
    assert SECRET not in again.html
    assert (saved(workspace), forms.client.get("/api/secrets").json()) == ({}, [])

    done = forms.submit(again, {"url": server.url})
    assert "Synced crm: 1 tool" in done.text
    assert saved(workspace, "servers", "crm") == {
        "url": server.url,
        "headers": {"Authorization": "${secret:crm_authorization}", "X-A": "b"},
        "agents": True,
        "timeout": 9,
    }


def test_each_mistake_finds_its_field(forms, workspace):
    workspace.add("taken", IDLE)
    for typed, field in [
        ({"name": "taken"}, "name"),
        ({"name": "not a name"}, "name"),
        ({"command": ""}, "command"),
        ({"args": "${"}, "args"),
        ({"timeout": "soon"}, "timeout"),
        ({"timeout": "nan"}, "timeout"),
        (rows("env", ("A=B", "text", "")), "env"),
        (rows("env", ("A", "text", "1"), ("A", "text", "2")), "env"),
        (rows("env", ("A", "secret", "")), "env"),
    ]:
        again = forms.submit(forms.open("/add"), {"name": "new", "command": "never-run"} | typed)
        assert list(again.mistakes) == [field]
        assert list(saved(workspace, "servers")) == ["taken"]


def test_saving_an_untouched_form_changes_no_byte(forms, workspace):
    text = """\
# kept
[servers.a]
enabled = false
command = "never-run"
args = ["", " padded ", "two\\nlines", "--token", "ghp_a1B2c3D4e5a1B2c3D4e5a1B2c3D4e5a1B2c3"]
env = { PEM = "one\\ntwo", KEY = "${secret:k}" }  # also kept
only_personas = ["zed", "gone"]
audiences = ["pm", "workflow"]
timeout = 1234.5678
rate = "5/s"

[servers.b]
enabled = false
url = "http://127.0.0.1:1/mcp"
transport = "streamable"
oauth = { client_id = "1", client_secret = "${APP}", scopes = ["a", "b"] }
"""
    workspace.registry_path.write_text(text)
    for name in "ab":
        assert f"Saved {name}." in forms.submit(forms.open(f"/servers/{name}/edit")).text
    assert workspace.registry_path.read_text() == text


def test_a_program_can_become_an_address(forms, workspace):
    workspace.add("a", IDLE, args=["x"], env={"A": "b"}, tools={"wipe": "block"})
    forms.submit(forms.open("/servers/a/edit"), {"kind": "sse", "url": "http://127.0.0.1:1/sse"})
    assert saved(workspace, "servers", "a") == {
        "enabled": False,
        "url": "http://127.0.0.1:1/sse",
        "transport": "sse",
        "tools": {"wipe": "block"},
    }


def test_a_new_secret_never_replaces_one_of_the_same_name(site, forms, workspace):
    site.ws.secrets.set("a_key", "someone else's")
    workspace.add("a", IDLE)
    forms.submit(forms.open("/servers/a/edit"), rows("env", ("KEY", "secret", SECRET)))
    assert saved(workspace, "servers", "a", "env") == {"KEY": "${secret:a_key_2}"}
    forms.submit(forms.open("/servers/a/edit"), {"env.text": "rotated"})
    assert [site.ws.secrets.get(n) for n in ("a_key", "a_key_2")] == ["someone else's", "rotated"]


def test_a_form_opened_before_another_edit_keeps_that_edit(forms, workspace):
    workspace.add("a", IDLE, env={"MINE": "1", "GONE": "1"}, agents=True)
    opened = forms.open("/servers/a/edit")
    workspace.set("servers.a.env", {"MINE": "1", "THEIRS": "2"})
    workspace.set("servers.a.agents", None)
    workspace.set("servers.a.tools.wipe", "block")

    forms.submit(opened, {"env.text": ["changed", "1"], "timeout": "5"})
    assert saved(workspace, "servers", "a") == IDLE | {
        "env": {"MINE": "changed", "THEIRS": "2"},
        "tools": {"wipe": "block"},
        "timeout": 5,
    }


def test_each_clash_is_shown_before_it_can_be_overwritten(forms, workspace):
    workspace.add("a", IDLE, args=["old"])
    opened = forms.open("/servers/a/edit")
    workspace.add("a", IDLE, args=["theirs"], timeout=7, cwd="kept")

    again = forms.submit(opened, {"args": "mine", "timeout": "5"})
    assert '["theirs"]' in again.mistakes["args"]
    again = forms.submit(again)
    assert "7" in again.mistakes["timeout"]
    assert saved(workspace, "servers", "a", "args") == ["theirs"]
    forms.submit(again)
    assert saved(workspace, "servers", "a") == IDLE | {
        "args": ["mine"],
        "timeout": 5,
        "cwd": "kept",
    }


@pytest.mark.parametrize(
    ("address", "table", "field"),
    [
        ("/policies/mode?context=http", "policy.http", "denied"),
        ("/policies/persona?name=p", "personas.p", "tools"),
    ],
)
def test_a_stale_list_of_patterns_is_not_saved_unseen(forms, workspace, address, table, field):
    workspace.set("policy.http.mode", "allow_all")
    workspace.set("personas.p.tools", [])
    opened = forms.open(address)
    workspace.set(f"{table}.{field}", ["mcp__a__theirs"])
    again = forms.submit(opened, {field: "mcp__a__mine", "force": "on"})
    assert "mcp__a__theirs" in again.mistakes[field]
    forms.submit(again)
    assert saved(workspace, *table.split("."), field) == ["mcp__a__mine"]


def test_edits_made_at_once_from_dashboard_cli_and_editor_lose_nothing(site, forms, api, workspace):
    workspace.add("a", IDLE)
    early = [forms.open("/servers/a/edit") for _ in range(8)]

    def dashboard(number):
        done = forms.submit(early[number], rows("env", (f"FORM{number}", "text", "1")))
        assert (done.status, done.url.path) == (200, "/servers/a")

    def rest(number):
        api.patch("/api/config/mcps/a", json={"env": {f"REST{number}": "1"}}).raise_for_status()

    def cli(number):
        workspace.cli("edit", "a", "--env", f"CLI{number}=1", "--no-sync")

    def editor(number):
        """It takes no lock, and saves at a bad moment: while an edit has the file in memory."""
        unsaved = [f"# note {number}\n"]

        def meanwhile():
            with workspace.registry_path.open("a") as file:
                file.writelines(unsaved)
            unsaved.clear()

        with site.ws.registry_file.provided(meanwhile):
            servers.edit(site.ws, PERSON, "a", {"env": {f"DURING{number}": "1"}})

    with ThreadPoolExecutor(12) as pool:
        jobs = [pool.submit(cli, number) for number in range(3)]
        jobs += [pool.submit(edit, n) for n in range(8) for edit in (dashboard, rest, editor)]
        for job in jobs:
            job.result()

    counts = {"FORM": 8, "REST": 8, "DURING": 8, "CLI": 3}
    expected = {f"{who}{number}" for who, count in counts.items() for number in range(count)}
    assert set(saved(workspace, "servers", "a", "env")) == expected
    assert len(re.findall("# note", workspace.registry_path.read_text())) == 8


def test_pasted_settings_are_imported_and_nothing_runs(forms, workspace, scripted):
    server = scripted()
    text = json.dumps({"mcpServers": {"chat": server.entry}})
    again = forms.submit(forms.open("/import"), {"text": text[:-1]})
    assert (list(again.mistakes), again.fields["text"]) == (["text"], text[:-1])
    assert "Added chat." in forms.submit(again, {"text": text}).text
    assert saved(workspace, "servers", "chat") == server.entry
    assert server.starts() == 0


def test_a_form_that_is_shown_again_holds_no_token_and_loses_none(forms, site):
    tokens = ["ghp_" + "a1B2c3D4e5" * 4, "correct-horse-9", "battery-staple-7"]
    entry = {"command": "x", "args": [tokens[0], "--password", tokens[1]]}
    text = json.dumps({"mcpServers": {"chat": entry | {"env": {"API_KEY": tokens[2]}}}})
    pasted = forms.submit(forms.submit(forms.open("/import"), {"text": text[:-1]}))
    typed = {"name": "no good", "command": "x", "args": "\n".join(entry["args"])}
    typed |= {"env.name": "API_KEY", "env.kind": "text", "env.text": tokens[2]}
    added = forms.submit(forms.open("/add"), typed | {"env.stored_as": "", "env.kept": ""})
    assert [token for token in tokens if token in pasted.html + added.html] == []

    assert "Added chat." in forms.submit(pasted, {"text": pasted.fields["text"] + "}"}).text
    assert "Saved crm." in forms.submit(added, {"name": "crm"}).text
    assert "no longer held" in forms.submit(added, {"name": "again"}).text

    assert site.ws.registry.servers.keys() == {"chat", "crm"}
    for server in site.ws.registry.servers.values():
        filled = site.ws.references.fill(server, PERSON)
        assert (list(filled.args), filled.env) == (entry["args"], {"API_KEY": tokens[2]})


def test_the_doctor_stops_reporting_what_was_just_mended(forms, workspace):
    assert "All is well" in forms.open("/doctor").text
    workspace.add("a", {"command": "true", "env": {"KEY": "${secret:absent}"}})
    assert "secret set absent" in forms.open("/doctor").text
    forms.submit(forms.open("/secrets"), {"name": "absent", "value": "here at last"})
    assert "secret set absent" not in forms.open("/doctor").text


def test_a_failed_test_says_what_went_wrong(forms, workspace, scripted):
    workspace.add("a", scripted(stderr="no such database", exit_at_start=3))
    assert "no such database" in forms.press("/servers/a/test").text
    assert "Failed" in forms.open("/servers").text


def test_rules_are_set_one_at_a_time(forms, workspace, scripted):
    tools = [tool("find", read_only=True), tool("a/b?"), tool("wipe")]
    workspace.add("a", scripted(tools), agents=True)
    workspace.sync()
    for action in (
        "agents/read-only",
        "agents?tool=wipe&rule=allow",
        "agents/unset?tool=wipe",
        "agents/default?rule=block",
        "workflows?tool=a%2Fb%3F&rule=ask",
    ):
        assert forms.press(f"/servers/a/rules/{action}", on="/servers/a").url.path == "/servers/a"
    server = saved(workspace, "servers", "a")
    assert (server["default"], server["tools"]) == ("block", {"find": "allow"})
    assert server["workflows"] == {"tools": {"a/b?": "ask"}}
    assert "1 allowed 2 blocked" in forms.open("/policies/preview").text
    assert (
        "Nothing: the session is locked down" in forms.open("/policies/preview?locked_down=1").text
    )


def test_held_changes_name_their_flows_and_only_what_was_seen_is_accepted(
    site, forms, workspace, scripted
):
    server = scripted([tool("old")])
    workspace.add("a", server)
    workspace.sync()
    workspace.script("from catalog import a\n\na.old()\n", "flows/nightly.py")
    server.set_tools([])
    catalog.refresh(site.ws, PERSON)
    looked_at = forms.open("/servers/a")
    assert "Breaking old the tool is gone Used in flows/nightly.py:3" in looked_at.text

    server.set_tools([tool("new")])
    forms.press("/servers/a/test")
    assert "changed again" in forms.submit(looked_at, to="/servers/a/accept").text
    forms.press("/servers/a/accept", on="/servers/a")
    assert list(site.ws.listings.pinned("a").listing.tools) == ["new"]
    assert "Nothing needs you" in forms.open("/inbox").text


def test_the_try_it_form_sends_typed_values_and_a_write_once(forms, workspace, scripted):
    kinds = {"text": "string", "count": "integer", "loud": "boolean", "tags": "array"}
    optional = {"anyOf": [{"type": "string"}, {"type": "null"}]}
    server = scripted([tool("post", kinds | {"note": optional, "omitted": "string"}, ["text"])])
    workspace.add("a", server)
    workspace.sync()
    form = forms.open("/catalog/action?server=a&tool=post")
    field = {name: f"argument-{name.encode().hex()}" for name in [*kinds, "note"]}
    assert list(forms.submit(form).mistakes) == [field["text"]]

    typed = {"text": " 12\r\n", "count": "3", "loud": "false", "tags": '["a"]', "note": "null"}
    asked = forms.submit(form, {field[name]: text for name, text in typed.items()})
    assert "Send this call?" in asked.text
    assert server.calls() == []
    assert "Result" in forms.submit(asked, to="/catalog/action/confirm").text
    assert "already used" in forms.submit(asked, to="/catalog/action/confirm").text
    sent = {"text": " 12\n", "count": 3, "loud": False, "tags": ["a"], "note": "null"}
    assert server.calls() == [{"name": "post", "arguments": sent}]


def test_trying_obeys_the_workflows_rules(forms, workspace, scripted):
    server = scripted([tool("asks", read_only=True), tool("barred")])
    workspace.add("a", server, workflows={"tools": {"asks": "ask", "barred": "block"}})
    workspace.sync()
    assert "Its rule is Ask" in forms.submit(forms.open("/catalog/action?server=a&tool=asks")).text
    asked = forms.submit(forms.open("/catalog/action?server=a&tool=barred"))
    assert "blocked" in forms.submit(asked, to="/catalog/action/confirm").text
    assert server.calls() == []


def test_the_catalog_is_searched_and_paged(forms, workspace, scripted):
    tools = [tool(f"get_{number:02}") for number in range(30)]
    workspace.add("a", scripted([*tools, tool("sendMail", description="Deliver a letter.")]))
    workspace.sync()
    assert "26\N{EN DASH}31 of 31" in forms.open("/catalog?page=2").text
    found = forms.open("/catalog?q=letter").text
    assert "send_mail" in found
    assert "get_00" not in found
    assert "a.send_mail()" in forms.open("/catalog/action?server=a&tool=sendMail").text
    assert "1\N{EN DASH}25 of 30" in forms.open("/servers/a?q=get&page=nonsense").text


def test_a_fixed_redirect_is_finished_by_pasting(forms, workspace, protected):
    fixed = "http://127.0.0.1:1/callback"
    server = protected([tool("find")], clients={"app": None}, redirect=fixed)
    workspace.add("a", server, oauth={"client_id": "app", "redirect_uri": fixed})
    started = forms.press("/servers/a/sign-in")
    link = html.unescape(re.search(r'href="(http[^"]+)"', started.html)[1])
    done = forms.submit(started, {"url": approve(link)}, to="/oauth/pasted")
    assert "a is ready, with 1 tool" in done.text


def test_a_sign_in_that_will_run_out_says_so(forms, workspace, protected):
    server = protected(token_answer=(200, {"access_token": "short-lived", "expires_in": 60}))
    workspace.add("a", server, oauth=True)
    started = forms.press("/servers/a/sign-in")
    link = html.unescape(re.search(r'href="(http[^"]+)"', started.html)[1])
    assert "will run out" in forms.open(approve(link)).text


def test_a_damaged_form_is_refused(forms):
    assert "form is damaged" in forms.press("/policies/mode", {"seen": "[" * 5000}).text


def test_a_secret_is_stored_limited_and_removed_but_never_shown(site, forms, workspace):
    workspace.set("personas.p.tools", [])
    stored = forms.press("/secrets", {"name": "key", "value": SECRET}, on="/secrets")
    again = forms.press("/secrets", {"name": "key", "value": "other"}, on="/secrets")
    limited = forms.press("/secrets/key/limits", {"personas": "p"}, on="/secrets/key")
    assert list(again.mistakes) == ["name"]
    assert all(SECRET not in page.html for page in (stored, again, limited))
    assert (site.ws.secrets.get("key"), site.ws.secrets.list()[0].personas) == (SECRET, ("p",))
    assert "No secrets yet" in forms.press("/secrets/key/remove").text


def test_a_new_token_is_shown_once(site, forms):
    created = forms.press("/tokens", {"name": "bot"}, on="/tokens")
    token = re.search(r"mcpa_[\w-]+", created.text)[0]
    assert site.client(token).get("/api/tools").status_code == 200
    assert site.client(token).get("/api/secrets").status_code == 403
    assert token not in forms.open(created.url).html
    assert "No tokens yet" in forms.press("/tokens/bot/revoke").text


def test_personas_and_projects_come_and_go(forms, workspace, tmp_path):
    persona = {"name": "p", "tools": "mcp__nothing__here"}
    assert list(forms.submit(forms.open("/policies/persona"), persona).mistakes) == ["tools"]
    forms.submit(forms.open("/policies/persona"), persona | {"force": "on"})
    again = forms.submit(forms.open("/policies/project"), {"name": "shop", "path": "nowhere"})
    assert list(again.mistakes) == ["path"]
    forms.submit(again, {"path": str(tmp_path)})
    forms.submit(forms.open("/policies/mode?project=shop"), {"mode": "deny_all"})
    assert saved(workspace, "personas", "p", "tools") == ["mcp__nothing__here"]
    assert saved(workspace, "projects", "shop", "policy") == {"mode": "deny_all"}
    forms.press("/policies/personas/p/remove")
    page = forms.press("/policies/projects/shop/remove").text
    assert "No personas yet" in page
    assert "No projects yet" in page


def test_activity_charts_filters_and_links_to_prefect(site, forms):
    run, now = str(uuid.uuid4()), time.time()
    entries = [Entry(now - n, "flow:f", run, "a", "find", "allow", 0.02, "ok") for n in range(30)]
    site.ws.call_log.write(
        [*entries, Entry(now, "agent", None, "a", "wipe", "block", 0, "blocked")]
    )
    everything = forms.open("/activity")
    assert "Calls 31" in everything.text
    assert "Errors 1 3.2%" in everything.text
    assert "before=" in everything.html
    assert "find" not in forms.open("/activity?failed=on").text
    assert "No call matches" in forms.open("/activity?caller=nobody").text
    assert f'href="/activity/runs/{run}"' in everything.html
    location = forms.client.get(f"/activity/runs/{run}").headers["location"]
    assert location.endswith(f"/runs/flow-run/{run}")
