import json

import pytest

TOKEN = "ghp" + "_q7Zr2Lm9Xc4Vb8Nw1Ks6Hd3Jf5Gt0Py7"


def test_a_pasted_token_works_is_kept_nowhere_in_clear_and_is_nagged_about(
    workspace, scripted, home
):
    url = scripted([], "http", bearer=TOKEN).entry["url"]
    added = workspace.cli("add", "crm", "--url", url, "--header", f"Authorization: Bearer {TOKEN}")
    for advice in ("compromised", "revoke", "issue a new one", "single quotes"):
        assert advice in added.stderr
    assert "Bearer ${secret:crm_authorization}" in workspace.registry_path.read_text()
    assert TOKEN not in added.stdout + added.stderr
    files = [path for folder in (workspace.root, home) for path in folder.rglob("*")]
    assert not [path for path in files if path.is_file() and TOKEN.encode() in path.read_bytes()]

    workspace.cli("secret", "set", "crm_authorization", input=TOKEN)
    nagged = workspace.cli("doctor", check=False)
    assert nagged.returncode == 1
    assert "secret set crm_authorization" in nagged.stdout
    workspace.cli("secret", "set", "crm_authorization", input="a new one")
    workspace.cli("doctor")


def test_without_a_store_the_token_goes_nowhere(workspace):
    done = workspace.cli(
        *("add", "x", "--env", f"A={TOKEN}", "--", "x"),
        env={"MCP_ACTIONS_KEY": "not a key"},
        check=False,
    )
    assert done.returncode == 1
    assert workspace.registry_path.read_text() == ""


def test_tokens_typed_by_hand_are_found_and_never_printed(workspace):
    workspace.registry_path.write_text(f"""
        [servers.a]
        command = "x"
        args = ["--Api-Key", "hunter2"]
        env = {{ db_PassWord = "hunter2" }}
        enabled = false
        # was: {TOKEN}
        [servers.b]
        url = "https://b.test/?access_token=hunter2"
        headers = {{ x-anything = "{TOKEN}" }}
        """)
    for words in ("list", "list --json", "show a", "show b --json", "doctor --json"):
        done = workspace.cli(*words.split(), check=False)
        assert done.stdout
        assert "hunter2" not in done.stdout + done.stderr
        assert TOKEN not in done.stdout + done.stderr
    found = [each["text"] for each in json.loads(done.stdout) if "raw token" in each["text"]]
    assert [text.partition(" holds")[0] for text in found] == [
        "Line 7",
        "args.1",
        "env.db_PassWord",
        "url",
        "headers.x-anything",
    ]


@pytest.mark.parametrize("line", [f"token = {TOKEN}", f'timeout = "{TOKEN}"', f'"{TOKEN}" = 1'])
def test_a_broken_registry_does_not_give_its_token_away(workspace, line):
    workspace.registry_path.write_text(f'[servers.a]\ncommand = "x"\n{line}\n')
    done = workspace.cli("doctor", check=False)
    assert "Line 3 holds a raw token" in done.stdout
    assert TOKEN not in done.stdout + workspace.cli("list", check=False).stderr


def test_a_usage_error_does_not_repeat_a_token(workspace):
    done = workspace.cli("show", "a", TOKEN, check=False)
    assert done.returncode == 2
    assert TOKEN not in done.stderr


def test_a_reference_that_the_shell_emptied_is_pointed_out(workspace):
    words = ("--url", "https://a.test", "--header", "Authorization: Bearer ", "--no-sync")
    assert "headers.Authorization is empty" in workspace.cli("add", "a", *words).stderr
