import json
import os
import pty
import subprocess
import sys

import pytest

from mcp_actions.errors import InvalidSettings, NotFound
from tests.support.scripted import tool


def test_secret_reaches_the_server_and_no_output(workspace, scripted):
    server = scripted([tool("ping")], "http", bearer="s3cret-value")
    workspace.add("crm", server, headers={"Authorization": "Bearer ${secret:crm}"})
    shown = [workspace.cli("secret", "set", "crm", "--project", "shop", input="s3cret-value\n")]
    workspace.cli("call", "crm", "ping")
    assert [call["name"] for call in server.calls()] == ["ping"]

    shown += [workspace.cli("secret", *words) for words in (["list"], ["uses", "crm", "--json"])]
    shown += [workspace.cli("secret", "remove", "crm")]
    saved, listed, uses, removed = shown
    assert "limited to project shop" in saved.stdout and 'no project "shop"' in saved.stderr
    assert "project shop" in listed.stdout and "never" not in listed.stdout
    assert {(use["server"], use["caller"]) for use in json.loads(uses.stdout)} == {
        ("crm", "person")
    }
    assert "cannot connect: crm" in removed.stderr
    assert not any("s3cret-value" in done.stdout + done.stderr for done in shown)
    assert workspace.open().secrets.list() == []


def test_file_from_windows_reads_like_a_clean_one_and_limits_can_be_lifted(workspace):
    secrets = workspace.open().secrets
    secrets.set("pem", "old value", personas=["ops"])
    workspace.cli("secret", "set", "pem", "--unlimited", input="\ufeffline é\r\nline 2\r\n")
    assert (secrets.get("pem"), secrets.list()[0].personas) == ("line é\nline 2", ())


@pytest.mark.parametrize(
    ("keys", "answer", "saved"),
    [(b"typed-value\n", b"Saved", ["typed-value"]), (b"\x04", b"nothing was saved", [])],
)
def test_prompt_does_not_echo_and_takes_ctrl_d(workspace, keys, answer, saved):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "mcp_actions", "secret", "set", "a"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(command, env=workspace.environment(), start_new_session=True, **streams):
        screen = b""
        while b"hidden" not in screen:
            screen += os.read(ours, 1024)
        os.write(ours, keys)
        while answer not in screen:
            screen += os.read(ours, 1024)
    os.close(ours), os.close(theirs)
    assert b"typed-value" not in screen
    secrets = workspace.open().secrets
    assert [secrets.get(secret.name) for secret in secrets.list()] == saved


@pytest.mark.parametrize("words", [["a", "plainword"], ["a=plainword"]])
def test_value_on_the_command_line_is_refused_and_not_repeated(workspace, words):
    done = workspace.cli("secret", "set", *words, input="value", check=False)
    assert done.returncode != 0 and "plainword" not in done.stderr
    assert workspace.open().secrets.list() == []


@pytest.mark.parametrize(
    ("value", "complaint"),
    [(" \n", "empty"), ("a\0b", "not UTF-8"), ("x" * 2**20 + "x", "limit of 1 MiB")],
    ids=["empty", "binary", "huge"],
)
def test_bad_value_leaves_the_old_one(workspace, value, complaint):
    secrets = workspace.open().secrets
    secrets.set("a", "old value")
    with pytest.raises(InvalidSettings, match=complaint):
        secrets.set("a", value)
    assert secrets.get("a") == "old value"


def test_limits_change_without_the_value(stored):
    stored.secrets.set("a", "value", projects=["shop"])
    secret = stored.secrets.limit("a", projects=[], personas=["ops"])
    assert (secret.projects, secret.personas, stored.secrets.get("a")) == ((), ("ops",), "value")
    with pytest.raises(NotFound):
        stored.secrets.limit("b", projects=[], personas=[])


def test_pasted_mark_lasts_until_the_value_changes(stored):
    assert stored.secrets.set("a", "leaked", pasted=True).pasted
    assert stored.secrets.set("a", "leaked").pasted
    assert not stored.secrets.set("a", "fresh").pasted
