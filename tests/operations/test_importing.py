import json
import re
from contextlib import suppress
from dataclasses import asdict

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcp_actions import limits
from mcp_actions.caller import PERSON, Caller
from mcp_actions.errors import Blocked, InvalidSettings
from mcp_actions.operations import client_files, projects
from mcp_actions.operations.importing import import_file, import_text
from mcp_actions.operations.servers import settings_of
from mcp_actions.policy import decide
from mcp_actions.policy.decisions import STRICTNESS
from mcp_actions.registry.patterns import matches
from tests.support.scripted import tool

TOKEN = "q7Zp41Lm90xWv3Rt"
URL = "https://crm.example/mcp"
reusing_workspace = settings(
    max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.fixture
def ws(workspace):
    return workspace.open()


def take(ws, given, **options):
    text = given if isinstance(given, str) else json.dumps(given)
    return import_text(ws, PERSON, text, agents=True, **options)


def saved(ws, name):
    return {k: v for k, v in settings_of(ws.registry.server(name)).items() if k != "agents"}


def rule(ws, server, name, **caller):
    return decide(ws.registry, Caller(**caller), server, name, pinned=True).rule


def test_an_imported_server_runs_with_its_token_and_its_literal_text(workspace, scripted):
    server = scripted([tool("env", does={"environment": True})])
    env = {"API_TOKEN": TOKEN, "PATTERN": "${not} $${a} ${secret:reference}"}
    file = workspace.root / "claude_desktop_config.json"
    file.write_text(json.dumps({"mcpServers": {"Café Notes": server.entry | {"env": env}}}))

    done = workspace.cli("import", file)

    assert 'cafe-notes (was "Café Notes"): added' in done.stdout
    assert TOKEN not in done.stdout + done.stderr + workspace.registry_path.read_text()
    assert server.starts() == 0
    ws = workspace.open()
    assert not ws.registry.server("cafe-notes").agents
    assert ws.references.fill(ws.registry.server("cafe-notes"), PERSON).env == env
    assert "${not} $${a}" in workspace.cli("call", "cafe-notes", "env").stdout


@pytest.mark.parametrize(
    ("client", "written", "expected"),
    [
        ("claude", "${A}/${B:-x}/$C/${secret:d}", "${A}/${B:-x}/$C/$${secret:d}"),
        ("gemini", "$A/${B:-x}/$5/${c d}", "${A}/${B:-x}/$5/$${c d}"),
        ("cursor", "${env:A}${/}${userHome}/${B}", "${A}/${HOME}/$${B}"),
        ("claude-desktop", "${A}", "$${A}"),
    ],
)
def test_references_are_translated_by_the_clients_own_rules(ws, client, written, expected):
    take(ws, {"mcpServers": {"s": {"command": "s", "args": [written]}}}, format=client)

    assert saved(ws, "s")["args"] == [expected]


def test_codex(ws):
    report = take(
        ws,
        """
        [mcp_servers.db]
        command = "db"
        env_vars = ["A", { name = "B" }]
        env = { C = "${C}" }
        tool_timeout_sec = 90
        startup_timeout_sec = 5
        enabled = false

        [mcp_servers.crm]
        url = "https://crm.example/mcp"
        bearer_token_env_var = "CRM"
        env_http_headers = { X-Org = "ORG" }
        default_tools_approval_mode = "approve"
        enabled_tools = ["find", "edit", "drop", "*"]
        disabled_tools = ["drop"]
        tools = { edit = { approval_mode = "writes" }, other = { approval_mode = "approve" } }
        """,
    )

    env = {"A": "${A}", "B": "${B}", "C": "$${C}"}
    assert saved(ws, "db") == {"enabled": False, "command": "db", "env": env, "timeout": 90}
    assert "Not carried over: startup_timeout_sec." in report.servers[0].notes
    assert saved(ws, "crm")["headers"] == {"X-Org": "${ORG}", "Authorization": "Bearer ${CRM}"}
    decided = [rule(ws, "crm", name) for name in ("find", "edit", "drop", "other")]
    assert decided == ["allow", "ask", "block", "block"]


def test_gemini(ws):
    report = take(
        ws,
        {
            "mcp": {"excluded": ["off"]},
            "tools": {"exclude": ["mcp_crm_wipe"]},
            "mcpServers": {
                "crm": {"httpUrl": URL, "trust": True, "excludeTools": ["drop"], "timeout": 1500},
                "none": {"command": "none", "includeTools": []},
                "off": {"url": URL, "oauth": {"enabled": True, "clientId": "$ID"}},
            },
        },
    )

    assert report.format == "gemini"
    assert [rule(ws, "crm", name) for name in ("find", "drop", "wipe")] == ["allow", *["block"] * 2]
    assert saved(ws, "crm")["timeout"] == 1.5
    assert rule(ws, "none", "any") == "block"
    assert saved(ws, "off") == {"enabled": False, "url": URL, "oauth": {"client_id": "${ID}"}}


@pytest.mark.parametrize(
    ("server", "excluded"),
    [
        ("crm", "mcp_crm_*"),
        ("crm", "mcp_*"),
        ("crm", "mcp_crm_dr*"),
        ("crm", "drop"),
        ("my crm", "mcp_my_crm_drop"),
        ("mcp_crm", "mcp_crm_drop"),
    ],
)
@pytest.mark.parametrize("only", [None, ["drop"]])
def test_a_tool_that_gemini_excludes_is_blocked_however_it_is_named(ws, server, excluded, only):
    entry = {"command": "crm", "trust": True, "includeTools": only}

    report = take(ws, {"tools": {"exclude": [excluded]}, "mcpServers": {server: entry}})

    assert rule(ws, report.servers[0].name, "drop") == "block"


def test_geminis_lists_of_servers_ignore_letter_case(ws):
    take(ws, {"mcp": {"excluded": ["CRM "]}, "mcpServers": {"crm": {"command": "crm"}}})

    assert not ws.registry.server("crm").enabled


def test_opencode_permissions_spell_a_servers_name_as_opencode_does(ws):
    permission = {"*": "allow", "my_crm_drop": "deny"}

    take(ws, {"mcp": {"my.crm": {"type": "local", "command": ["s"]}}, "permission": permission})

    assert [rule(ws, "my-crm", name) for name in ("find", "drop")] == ["allow", "block"]


@pytest.mark.parametrize(
    "given",
    [
        {"mcp_servers": {"s": {"url": URL, "oauth_resource": "${secret:mine}"}}},
        {
            "inputs": [{"id": "a", "default": "$"}],
            "servers": {"s": {"url": URL, "headers": {"X": "${input:a}{secret:mine}"}}},
        },
        {
            "inputs": [{"id": "a", "default": "{prefect:mine}"}],
            "servers": {"s": {"url": URL, "headers": {"X": "$${input:a}"}}},
        },
        {
            "mcpServers": {
                "s": {
                    "command": "mcp-remote",
                    "args": [URL, "--header", "X:${A}{secret:mine}"],
                    "env": {"A": "$"},
                }
            }
        },
    ],
)
def test_no_text_of_a_file_becomes_a_reference_to_a_stored_secret(ws, given):
    take(ws, given)

    assert not re.search(r"(?<!\$)\$\{\w+:mine", ws.registry_file.path.read_text())


def test_values_that_differed_there_never_share_a_secret(ws):
    def remote(**headers):
        return {"type": "remote", "url": URL, "headers": headers}

    first = remote(A="{file:a/b_key}", B="{file:b/b_key}", C="{file:a/b_key}")
    third = remote(A="{file:token}", Token=TOKEN)

    take(ws, {"mcp": {"a": first, "a_b": remote(A="{file:key}"), "c": third}})

    given = [text for name in ws.registry.servers for text in saved(ws, name)["headers"].values()]
    assert given[0] == given[2]
    assert len(set(given)) == len(given) - 1


@pytest.mark.parametrize("fence", ["projects.shop.policy.mode", "servers.crm.off_in"])
def test_a_project_from_a_file_takes_no_folder_out_of_a_stricter_one(
    workspace, ws, tmp_path, fence
):
    workspace.add("crm", {"command": "crm"}, agents=True)
    workspace.set("projects.shop.path", str(tmp_path / "shop"))
    workspace.set(fence, "deny_all" if fence.endswith("mode") else ["shop"])
    inner = tmp_path / "shop/api"

    report = take(ws, {"projects": {str(inner): {"mcpServers": {"db": {"command": "db"}}}}})

    assert projects.within(ws, Caller(), inner).project == "shop"
    assert "within project shop" in report.servers[0].notes[0]


def test_vscode_inputs_never_point_at_a_secret_that_exists(ws, tmp_path):
    ws.secrets.set("crm_key", "somebody else's")
    file = tmp_path / "my shop/.vscode/mcp.json"
    file.parent.mkdir(parents=True)
    file.write_text("""{
      "inputs": [{"id": "key", "password": true, "default": "x"}, {"id": "zone", "default": "eu"}],
      "servers": {
        "crm": {"url": "https://crm.example/${input:zone}", "headers": {"X-Key": "${input:key}"}},
        "app": {"command": "./run", "args": ["${workspaceFolder}"], "env":{"N": 1.0, "NO": null}},
      }, // the end
    }""")

    report = import_file(ws, PERSON, file)

    headers = {"X-Key": "${secret:crm_key_2}"}
    assert saved(ws, "crm") == {"url": "https://crm.example/eu", "headers": headers}
    assert "`mcp-actions secret set crm_key_2`" in report.servers[0].notes[-1]
    shop = str(tmp_path / "my shop")
    assert saved(ws, "app") == {"command": "./run", "args": [shop], "env": {"N": "1"}, "cwd": shop}


def test_opencode_reads_no_file_that_the_settings_name(ws, tmp_path):
    (tmp_path / "private").write_text(TOKEN)
    headers = {"A": f"{{file:{tmp_path}/private}}", "B": "{env:B}"}

    take(ws, {"mcp": {"servers": {"crm": {"type": "remote", "url": URL, "headers": headers}}}})

    assert saved(ws, "crm")["headers"] == {"A": "${secret:crm_private}", "B": "${B}"}
    assert ws.secrets.list() == []


@reusing_workspace
@given(
    st.lists(
        st.tuples(
            st.builds("{}{}".format, st.sampled_from(["s_", "*", ""]), st.text("ab*?", max_size=3)),
            st.sampled_from(["allow", "ask", "deny"]),
        ),
        max_size=5,
    )
)
def test_opencode_permissions_never_get_looser(workspace, ws, permissions):
    workspace.registry_path.write_text("")
    rules = [{"action": action, "effect": effect} for action, effect in permissions]

    take(ws, {"mcp": {"s": {"type": "local", "command": ["s"]}}, "permissions": rules})

    for name in ("a", "b", "aa", "ab", "ba", "aba"):
        effects = [effect for action, effect in permissions if matches(action, f"s_{name}")]
        there = (effects or ["allow"])[-1].replace("deny", "block")
        assert STRICTNESS[rule(ws, "s", name)] >= STRICTNESS[there]


def test_claude_codes_projects_keep_their_servers_to_themselves(ws, tmp_path):
    shop = {"mcpServers": {"db": {"command": "shop-db"}}, "disabledMcpServers": ["chat"]}
    servers = {"db": {"command": "db"}, "chat": {"command": "chat"}}

    take(ws, {"mcpServers": servers, "projects": {str(tmp_path / "shop"): shop, "/other": {}}})

    def present(**caller):
        return [name for name in ws.registry.servers if rule(ws, name, "t", **caller) != "block"]

    assert list(ws.registry.projects) == ["shop"]
    assert (present(), present(project="shop")) == (["db", "chat"], ["db-shop"])


def test_a_bridge_is_unwrapped_only_if_all_of_it_is_understood(ws):
    args = ["/c", "npx", "-y", "mcp-remote@latest", URL, "--header", "Authorization:${AUTH}"]
    entry = {"command": "cmd", "args": args, "env": {"AUTH": f"Bearer {TOKEN}"}}
    odd = {"command": "npx", "args": ["mcp-remote", URL, "--ignore-tool", "drop*"]}

    bland = entry | {"args": [*args[:-1], "X-Id:${PASSWORD}"], "env": {"PASSWORD": "hunter-two"}}

    take(ws, {"mcpServers": {"crm": entry, "odd": odd, "bland": bland}}, format="claude-desktop")

    crm = ws.references.fill(ws.registry.server("crm"), PERSON)
    assert (crm.url, crm.headers) == (URL, {"Authorization": f"Bearer {TOKEN}"})
    assert saved(ws, "odd") == odd
    assert "hunter-two" not in json.dumps(saved(ws, "bland"))


def test_nothing_is_overwritten_and_one_bad_entry_stops_no_other(workspace, ws):
    workspace.add("crm", {"command": "mine"})
    servers = {
        "CRM": {"command": "theirs", "env": {"API_TOKEN": TOKEN}},
        "socket": {"type": "ws", "url": "wss://crm.example"},
        "loose": {"command": "x", "excludeTools": "drop"},
        "empty": None,
        "a b": {"command": "1"},
        "a-b": {"command": "2"},
        "actions": {"command": "3"},
        "日本": {"command": "4"},
    }

    report = take(ws, {"mcpServers": servers})

    assert [each.outcome for each in report.servers] == ["exists", *["skipped"] * 3, *["added"] * 4]
    assert report.servers[2].notes == ("Not imported: excludeTools must be a list.",)
    commands = {name: server.command for name, server in ws.registry.servers.items()}
    assert commands == {"crm": "mine", "a-b-2": "1", "a-b": "2", "actions-2": "3", "server": "4"}
    assert ws.secrets.list() == []


@pytest.mark.parametrize(
    "text",
    [
        '{\n// é\n"mcpServers": {"s": {"command": "/my tools/é",},},\n}',
        '# é\n[mcp_servers.s]\ncommand = "/my tools/é"\n',
    ],
)
def test_a_file_saved_on_windows_reads_like_a_clean_one(ws, tmp_path, text):
    file = tmp_path / "my réglages"
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")

    import_file(ws, PERSON, file)

    assert saved(ws, "s") == {"command": "/my tools/é"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{\n"mcpServers": {\n"a": "%s" "b"}}' % TOKEN.encode(), "not valid JSON: line 3"),
        (b'[mcp_servers.a]\ncommand = "x\n', "line 2"),
        (b'{\n"a": "\xe9"}', "line 2 is not UTF-8"),
        (b"", "has no servers"),
        (b'{"a":' * 100_000, "nested too deeply"),
        (b'{/* a\nb */\n"command": "C:\\Users\\me"}', r"line 3: Invalid \\escape"),
        (b'{"a": 1} /* open', "line 1"),
        (b'{"a": 1%s}' % (b"0" * 5000), "number that is too long"),
        (b"a = 1%s" % (b"0" * 5000), "number that is too long"),
        (b"\xef\xbb\xbf{\n\xe9", "line 2 is not UTF-8"),
        (b" " * (limits.SETTINGS_FILE_BYTES + 1), "limit of 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(ws, tmp_path, data, message):
    (tmp_path / "file").write_bytes(data)

    with pytest.raises(InvalidSettings, match=message) as refusal:
        import_file(ws, PERSON, tmp_path / "file")

    assert TOKEN not in str(refusal.value)


@given(
    st.recursive(
        st.text('/*\\",]}\n\u2028 a'),
        lambda inner: st.lists(inner, min_size=1) | st.dictionaries(st.text('/*"'), inner),
        max_leaves=6,
    ),
    st.sampled_from([' // "a, ]', '/* "\n// */', "/**/ /***/", "// /*"]),
)
def test_comments_and_trailing_commas_change_no_value(value, comment):
    text = json.dumps({"a": value}, indent=1, ensure_ascii=False)
    text = re.sub(r"\n(?= *[\]}])", ",\n", text).replace("\n", f"{comment}\n")

    assert client_files.parse(text, "The text") == {"a": value}


@pytest.mark.parametrize("filler", ['"a": [1,], // b\n', ", ", '"\\', "/* ", ",/"])
def test_a_large_file_with_comments_takes_no_long_time(filler):
    with suppress(InvalidSettings):
        assert client_files.parse("{" + filler * 200_000 + "}", "The text") == {"a": [1]}


KEYS = [
    "mcpServers",
    "servers",
    "mcp_servers",
    "mcp",
    "projects",
    "inputs",
    "permission",
    "permissions",
    "policies",
    "tools",
    "command",
    "args",
    "env",
    "url",
    "headers",
    "oauth",
    "auth",
    "type",
    "timeout",
    "cwd",
    "env_vars",
    "enabled_tools",
    "scopes",
]
anything = st.recursive(
    st.sampled_from(
        [None, True, 0, -1.5, float("inf"), "", "x", URL, "${input:x}", "\0", "\ud800"]
    ),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=6,
)
tables = st.dictionaries(st.sampled_from(KEYS), anything, max_size=3)


@reusing_workspace
@given(
    st.sampled_from(KEYS[:4]),
    st.sampled_from([{"command": "x"}, {"command": ["x"]}, {"url": URL}]),
    tables,
    tables,
)
def test_settings_of_any_shape_give_a_report_or_a_clear_error(
    workspace, ws, key, base, entry, rest
):
    workspace.registry_path.write_text("")

    try:
        report = take(ws, rest | {key: {"s": base | entry}})
    except InvalidSettings:
        assert not ws.registry.servers
    else:
        added = [each.name for each in report.servers if each.outcome == "added"]
        assert added == list(ws.registry.servers)


def test_only_an_admin_imports(ws):
    with pytest.raises(Blocked):
        import_text(ws, Caller(), '{"mcpServers": {"s": {"command": "s"}}}')


def test_every_outside_sample_is_imported_whole_with_no_token_left_in_clear(workspace, ws, shared):
    samples = sorted((shared / "imports").iterdir())
    assert samples
    for sample in samples:
        workspace.registry_path.write_text("")

        report = import_file(ws, PERSON, sample)

        assert sample.name.replace("_", "-").startswith(report.format)
        assert {each.outcome for each in report.servers} == {"added"}
        assert "FAKE-" not in workspace.registry_path.read_text() + json.dumps(asdict(report))
