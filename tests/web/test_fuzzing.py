"""Generated requests against the real server.

Routes that save settings and routes that act on them never meet the same workspace, so nothing
generated can be run as a program or used as an address.
"""

import json
import re
import subprocess
import sys
from itertools import product
from pathlib import Path
from urllib.parse import quote

import pytest
from fastapi.routing import iter_route_contexts

from mcp_actions.registry.server import Server
from mcp_actions.web import pages
from tests.support.scripted import tool

CONNECTING = {"test_server", "sync", "call_tool", "start_sign_in", "finish_sign_in", "sign_out"}
SAVING = {"create_server", "update_server", "patch_server", "delete_server"}
NEITHER = {
    *("list_servers", "read_server", "list_tools", "read_log", "read_findings"),
    *("read_tool_policies", "update_tool_policies", "list_projects", "create_project"),
    *("delete_project", "read_project_policy", "update_project_policy", "delete_project_policy"),
    *("list_personas", "save_persona", "delete_persona"),
    *("list_secrets", "set_secret", "delete_secret", "list_uses"),
    *("list_inbox", "approve", "deny", "resolve", "read_health", "read_metrics"),
}


def test_each_operation_is_known_to_connect_or_not(api):
    paths = api.get("/openapi.json").json()["paths"]
    named = {operation["operationId"] for path in paths.values() for operation in path.values()}
    assert named == CONNECTING | SAVING | NEITHER


@pytest.mark.parametrize(
    "operations", [CONNECTING, SAVING, NEITHER], ids=["connecting", "saving", "neither"]
)
def test_schemathesis_finds_no_server_error(site, workspace, scripted, tmp_path, operations):
    server = scripted([tool("post", {"text": "string"})])
    workspace.add("chat", server)
    workspace.set("projects.chat.path", ".")
    token = site.token("fuzzer", admin=True)
    document = site.client(token).get("/openapi.json").json()
    for path in document["paths"].values():
        for method, operation in list(path.items()):
            if operation["operationId"] not in operations:
                del path[method]
            for parameter in operation.get("parameters", ()):
                if parameter["in"] == "path":  # or nearly every request would end in a 404
                    parameter["schema"] = {"anyOf": [{"const": "chat"}, parameter["schema"]]}
    call = document["components"]["schemas"]["ToolCall"]["properties"]
    call["tool"] = {"anyOf": [{"const": "post"}, call["tool"]]}
    (tmp_path / "openapi.json").write_text(json.dumps(document))

    done = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", "openapi.json"),
            *("--url", site.url, "--header", f"Authorization: Bearer {token}"),
            *("--checks", "not_a_server_error,response_schema_conformance"),
            # The coverage phase tries other methods, and so would reach the routes left out.
            *("--phases", "fuzzing", "--max-examples", "15", "--seed", "1"),
            *("--generation-database", "none", "--suppress-health-check", "all"),
        ],
        cwd=tmp_path,
        env=workspace.environment({"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"Tested: {len(operations)}\n" in done.stdout
    assert (server.starts() > 0) == (operations is CONNECTING)


@pytest.mark.parametrize("odd", ["\0${", "9" * 400, "²", "chat"], ids=lambda text: ascii(text[:4]))
def test_odd_text_in_every_field_breaks_no_page(forms, workspace, odd):
    """The one server is disabled, and the forms that could add or change a program are left out."""
    workspace.add("chat", {"command": "never-run", "enabled": False})
    keys = "q page before period server tool caller flow_run persona project context audience"
    keys += " name path tools mode allowed denied seen value projects text url trial version code"
    given = dict.fromkeys(keys.split(), odd) | {"rule": "ask"}
    posted = given | {"csrf": forms.csrf}
    known = {"party": "agents", "answer": "dismiss"}
    failed = []
    for route in iter_route_contexts(pages.router().routes):
        if route.path.endswith(("/add", "/edit", "/enable", "/logout")):
            continue
        path = re.sub(r"{(\w+)}", lambda m: known.get(m[1], quote(odd, safe="")), route.path)
        for method, query in product(route.methods, (given, {})):
            answer = forms.client.request(method, path, params=query, data=posted)
            failed += [(method, route.path)] * (answer.status_code >= 500)
    assert failed == []


ODD_JSON = ['"\\ud800"', '"\\u0000"', "NaN", "1e999", "9" * 5000, "[null]", '{"\\ud800": null}']


def test_odd_json_in_every_setting_breaks_no_route(api, workspace):
    """What Schemathesis does not generate. Nothing here connects."""
    workspace.add("chat", {"command": "never-run", "enabled": False})
    routes = {
        ("PATCH", "/api/config/mcps/chat"): ({}, [*Server.model_fields, "\ud800"]),
        ("POST", "/api/config/mcps"): ({"command": "never-run"}, ["name"]),
        ("PUT", "/api/secrets/a"): ({"value": "v"}, ["value", "projects"]),
        ("PUT", "/api/secrets/%00"): ({}, ["value"]),
        ("PUT", "/api/personas/a"): ({}, ["tools", "\ud800"]),
        ("PUT", "/api/config/tool-policies"): ({}, ["global", "\ud800"]),
        ("POST", "/api/projects"): ({"name": "a", "path": "."}, ["name", "path"]),
    }
    failed = []
    for (method, path), (valid, keys) in routes.items():
        for key, odd in product(keys, [*ODD_JSON, "[" * 400 + "]" * 400]):
            body = json.dumps(valid | {key: "ODD"}).replace('"ODD"', odd)
            headers = {"content-type": "application/json"}
            answer = api.request(method, path, content=body, headers=headers)
            failed += [(path, key, odd)] * (answer.status_code >= 500)
    assert failed == []
    assert api.get("/api/config/mcps").status_code == 200
