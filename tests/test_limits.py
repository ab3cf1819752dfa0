"""The limits that no area's own tests meet, and the page that states them all."""

import json
import os
import re
import sys

import httpx
import pytest

from mcp_actions import limits, loop
from mcp_actions.caller import PERSON
from mcp_actions.calls.records import Call
from mcp_actions.errors import InvalidArguments, InvalidSettings, OutcomeUnknown
from mcp_actions.operations import client_files, project_files
from mcp_actions.web.server import serving
from tests.support.scripted import tool
from tests.support.workspaces import REPOSITORY


def capped(workspace, *arguments):
    """Run a command with 1 GiB of memory and 20 s of processor time."""
    caps = 'ulimit -d 1048576 && ulimit -t 20 && exec "$@"'
    command = "sh", "-c", caps, "sh", sys.executable, "-m", "mcp_actions", *arguments
    done = workspace.run(*command, check=False)
    assert done.returncode in (0, 1), done.stderr
    return done


def nested(levels):
    return '{"a":' * levels + "1" + "}" * levels


def test_the_page_states_every_limit():
    page = (REPOSITORY / "docs/limits.md").read_text()
    rows = re.findall(r"^\|[^|]+\| ([\d,]+) ?(\w*).*\| `(\w+)` \|$", page, re.MULTILINE)
    units = {"MiB": limits.MIB, "KiB": 1024}
    stated = {(name, int(n.replace(",", "")) * units.get(unit, 1)) for n, unit, name in rows}
    assert stated == {each for each in vars(limits).items() if each[0].isupper()} - {
        ("MIB", limits.MIB)
    }


@pytest.mark.parametrize(
    "way",
    [{}, {"transport": "http"}, {"transport": "http", "answers": "sse"}, {"transport": "sse"}],
    ids=["line", "body", "event", "event of 2024"],
)
def test_an_endless_answer_is_cut_off_and_not_asked_for_again(workspace, scripted, way):
    server = scripted([tool("read", does={"endless": "x"})], **way)
    workspace.add("app", server, safe_to_repeat=["read"])
    assert "over the limit of 128 MiB" in capped(workspace, "call", "app", "read").stderr
    assert len(server.calls()) == 1


def test_the_deepest_answer_is_printed_and_a_deeper_one_refused(workspace, scripted):
    fitting = limits.MESSAGE_DEPTH - 2  # the message and its result are two levels
    depths = fitting, fitting + 1, 1000, 100_000
    answers = {n: {"raw": f'{{"content":[],"structuredContent":{nested(n)}}}'} for n in depths}
    workspace.add("app", scripted([tool(f"d{n}", does=does) for n, does in answers.items()]))
    assert capped(workspace, "call", "app", f"d{fitting}", "--json").stdout.count('"a"') >= fitting
    calls = workspace.open().calls
    for depth in depths[1:]:
        with pytest.raises(OutcomeUnknown, match="nested past the limit of 400 levels"):
            loop.run(calls.call(Call("app", f"d{depth}", {}, PERSON)))


def test_a_request_too_deep_to_read_is_answered_on_stdio(workspace):
    lines = [
        f'{{"jsonrpc":"2.0","id":1,"method":"ping","params":{nested(500)}}}',
        f'{{"method":"ping","params":{nested(100_000)},"jsonrpc":"2.0","id":"two"}}',
    ]
    output = workspace.cli("gateway", input="\n".join(lines)).stdout
    answers = [json.loads(line) for line in output.splitlines()]
    assert [answer["id"] for answer in answers] == [1, "two"]
    assert all("limit of 400 levels" in answer["error"]["message"] for answer in answers)


def test_a_request_too_deep_or_too_long_is_refused_on_http(workspace, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", limits.MIB)
    token = workspace.cli("token", "create", "agent").stdout.strip()
    headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
    with (
        serving(workspace.open(), "127.0.0.1", 0, mcp_http=True) as running,
        httpx.Client(base_url=running.url, headers=headers, trust_env=False, timeout=60) as client,
    ):
        for path in ("/mcp", "/api/servers/app/call"):
            deep = client.post(path, content=nested(100_000))
            assert (deep.status_code, "limit of 400 levels" in deep.text) == (400, True)
            assert client.post(path, content=iter([b" " * limits.MIB] * 2)).status_code == 413


def test_references_that_double_at_each_step_end_the_call(workspace, scripted):
    bomb = tool("post", {"text": {"$ref": "#/$defs/0"}})
    doubling = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    bomb["inputSchema"]["$defs"] = doubling | {"40": {"type": "string"}}
    workspace.add("app", server := scripted([bomb]))
    workspace.sync()
    refusal = capped(workspace, "call", "app", "post", "text=hi").stderr
    assert "within the limits of 2 s and 512 MiB" in refusal
    assert server.calls() == []


def test_a_huge_registry_is_refused_unread(workspace):
    os.truncate(workspace.registry_path, 2048 * limits.MIB)
    assert "over the limit of 16 MiB" in capped(workspace, "list").stderr


def test_settings_are_read_up_to_the_limit_and_no_further(workspace):
    file = workspace.registry_path
    readers = (lambda: workspace.open().registry.format, lambda: client_files.settings_in(file))
    file.write_text("format = 1".ljust(limits.SETTINGS_FILE_BYTES))
    assert [read() for read in readers] == [1, {"format": 1}]
    file.write_text("format = 1".ljust(limits.SETTINGS_FILE_BYTES + 1))
    for read in readers:
        with pytest.raises(InvalidSettings, match="over the limit of 16 MiB"):
            read()


def test_a_projects_files_are_bounded_in_size_and_number(workspace, tmp_path):
    (shop := tmp_path / "shop").mkdir()
    workspace.run("git", "init", "--quiet", shop)
    for number in range(limits.PROJECT_FILES_LISTED):
        (shop / str(number)).touch()
    workspace.set("projects.shop.path", str(shop))
    ws = workspace.open()

    def listed():
        files = project_files.list_files(ws, PERSON, "shop")
        return len(files.paths), files.total

    assert listed() == (5000, 5000)
    (shop / "large").write_bytes(b"x" * limits.PROJECT_FILE_BYTES)
    assert listed() == (5000, 5001)
    assert len(project_files.read_file(ws, PERSON, "shop", "large").text) == 2 * limits.MIB
    (shop / "large").write_bytes(b"x" * (limits.PROJECT_FILE_BYTES + 1))
    with pytest.raises(InvalidArguments, match="over the limit of 2 MiB"):
        project_files.read_file(ws, PERSON, "shop", "large")
