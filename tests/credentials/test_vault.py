import pytest
from sqlalchemy import LargeBinary, select, update

from mcp_actions.caller import Caller
from mcp_actions.calls.journal import Attempt, Write
from mcp_actions.credentials import vault
from mcp_actions.credentials.ciphers import generation_of
from mcp_actions.errors import KeyUnavailable
from mcp_actions.store import grants
from mcp_actions.store.schema import Sealed, whole_schema
from mcp_actions.store.secrets import secrets
from tests.support.postgres import kill_after_statement, race

KEY = "a-key-that-is-only-for-these-tests"


def generations(ws):
    """Of every sealed value, by column."""
    with ws.store.read() as connection:
        return {
            str(column): {generation_of(v) for v in connection.scalars(select(column)) if v}
            for table in whole_schema().tables.values()
            for column in table.columns
            if isinstance(column.type, Sealed)
        }


def test_value_opens_only_whole_and_for_its_purpose(workspace):
    safe = workspace.open().vault
    sealed = safe.seal(b"value", "one")
    assert workspace.open().vault.unseal(sealed, "one") == b"value"
    altered = [
        sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :] for at in range(len(sealed))
    ]
    for blob, purpose in [(sealed, "two"), *((blob, "one") for blob in (*altered, sealed[:25]))]:
        with pytest.raises(KeyUnavailable, match="damaged"):
            safe.unseal(blob, purpose)


def test_check_creates_nothing(workspace, home):
    assert workspace.open().vault.check() is None
    assert not home.exists()


def test_wrong_key_is_named_and_overwrites_nothing(stored, workspace, home):
    stored.secrets.set("a", "original")
    done = workspace.cli(
        "secret", "set", "a", input="other", env={"MCP_ACTIONS_KEY": KEY}, check=False
    )
    assert done.returncode == 1
    assert "MCP_ACTIONS_KEY holds the wrong key" in done.stderr and KEY not in done.stderr
    assert stored.vault.check().fingerprint in done.stderr
    assert workspace.open().secrets.get("a") == "original"


def test_lost_key_is_never_replaced(stored, workspace, home):
    stored.secrets.set("a", "original")
    [file] = home.glob("*.key")
    text = file.read_text()
    file.unlink()
    for attempt in (
        lambda ws: ws.secrets.set("a", "other"),
        lambda ws: ws.secrets.get("a"),
        lambda ws: ws.vault.seal(b"", ""),
        lambda ws: ws.vault.rotate(),
    ):
        with pytest.raises(KeyUnavailable, match=f"out of reach.*{file.name}.*key export"):
            attempt(workspace.open())
    assert not list(home.glob("*.key"))
    file.write_bytes(b"\xef\xbb\xbf" + text.strip().encode() + b"\r\n")
    assert workspace.open().secrets.get("a") == "original"


def test_guessable_first_key_is_refused(workspace, monkeypatch):
    monkeypatch.setenv("MCP_ACTIONS_KEY", "password")
    with pytest.raises(KeyUnavailable, match="too short"):
        workspace.open().secrets.set("a", "value")


def test_exported_key_sets_up_a_worker(workspace, postgres_url, monkeypatch, tmp_path):
    monkeypatch.setenv("MCP_ACTIONS_DATABASE_URL", postgres_url)
    workspace.open().secrets.set("a", "value")
    exported = workspace.cli("key", "export").stdout
    monkeypatch.setenv("MCP_ACTIONS_HOME", str(tmp_path / "worker"))
    with pytest.raises(KeyUnavailable, match="MCP_ACTIONS_KEY is not set"):
        workspace.open().secrets.get("a")
    monkeypatch.setenv("MCP_ACTIONS_KEY", exported)
    assert workspace.open().secrets.get("a") == "value"


def test_rotation_rewrites_every_sealed_column(stored, workspace, monkeypatch):
    stored.secrets.set("a", "value")
    stored.approvals.request(Caller(), "crm", "delete", {"id": 1})
    grants.add(stored.store, "key", "entry", "crm", stored.vault.seal(b"token", "grant"), None)
    writes = [Write("crm", "post", {"n": n}) for n in range(450)]
    ids = stored.journal.begin(Attempt("run", {"run": 1}), writes)
    stored.journal.finish([(ids[0], {"content": []})])
    old = stored.vault.ensure()

    done = workspace.cli("key", "rotate")

    assert done.stdout == "" and "anew: 453" in done.stderr
    assert all(found == {1} for found in generations(stored).values())
    fresh = workspace.open()
    assert fresh.vault.unseal(grants.get(fresh.store, "key").value, "grant") == b"token"
    [ticket] = fresh.journal.claim(Attempt("run", {"run": 2}), writes[:1])
    assert ticket.result == {"content": []}
    monkeypatch.setenv("MCP_ACTIONS_KEY", old.text)
    with pytest.raises(KeyUnavailable, match="wrong key"):
        workspace.open().secrets.get("a")


def test_no_binary_column_escapes_rotation_unnoticed():
    columns = (column for table in whole_schema().tables.values() for column in table.columns)
    plain = {str(column) for column in columns if type(column.type) is LargeBinary}
    assert plain == {"key_record.data_keys", "seen_listings.listing"}


def test_kill_during_rotation_leaves_the_old_key_in_force(stored, workspace):
    stored.secrets.set("a", "value")
    old = stored.vault.ensure()
    kill_after_statement(workspace, "UPDATE secrets", "key", "rotate")
    fresh = workspace.open()
    assert (fresh.secrets.get("a"), fresh.vault.check()) == ("value", old)
    assert fresh.vault.rotate() == 1


def test_running_process_follows_a_rotation(stored, workspace, monkeypatch):
    monkeypatch.setattr(vault, "_RECHECK_AFTER", 0)
    stored.secrets.set("a", "value")
    workspace.open().vault.rotate()
    assert stored.secrets.get("a") == "value"
    workspace.open().vault.rotate()
    assert generation_of(stored.vault.seal(b"", "")) == 2


def test_process_left_with_the_old_key_is_told_and_loses_nothing(stored, workspace, monkeypatch):
    monkeypatch.setattr(vault, "_RECHECK_AFTER", 0)
    monkeypatch.setenv("MCP_ACTIONS_KEY", KEY)
    stored.secrets.set("a", "value")
    new_key = workspace.cli("key", "rotate").stdout.strip()

    late = stored.vault.seal(b"an answer already received", "result")
    for attempt in (lambda: stored.secrets.get("a"), lambda: stored.secrets.set("a", "other")):
        with pytest.raises(KeyUnavailable, match="rotated"):
            attempt()

    monkeypatch.setenv("MCP_ACTIONS_KEY", new_key)
    assert workspace.open().vault.unseal(late, "result") == b"an answer already received"
    monkeypatch.delenv("MCP_ACTIONS_KEY")  # the printed key was not the only copy
    assert workspace.open().secrets.get("a") == "value"


def test_writers_lose_nothing_while_keys_rotate(stored, workspace):
    stored.vault.ensure()
    race(
        workspace,
        5,
        """
        from mcp_actions.errors import KeyUnavailable
        def race(ws, number):
            for turn in range(10):
                if number > 1:
                    ws.secrets.set(f"s{number}", f"turn-{turn}")
                    assert ws.secrets.get(f"s{number}") == f"turn-{turn}"
                    continue
                try:
                    ws.vault.rotate()
                except KeyUnavailable as error:
                    assert "just rotated" in str(error)
        """,
    )
    fresh = workspace.open()
    assert [fresh.secrets.get(f"s{number}") for number in (2, 3, 4)] == ["turn-9"] * 3


def test_damaged_value_neither_stops_rotation_nor_its_own_repair(workspace):
    ws = workspace.open()
    ws.secrets.set("good", "value")
    ws.secrets.set("bad", "value", pasted=True)
    with ws.store.transaction() as connection:
        connection.execute(update(secrets).where(secrets.c.name == "bad").values(sealed=b"junk"))
    ws.vault.rotate()
    ws.secrets.set("bad", "mended")
    assert [workspace.open().secrets.get(name) for name in ("good", "bad")] == ["value", "mended"]
