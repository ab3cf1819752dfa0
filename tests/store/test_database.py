import socket
import stat

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect, text

from mcp_actions.errors import StoreUnavailable
from mcp_actions.store.database import LATEST, VERSION_TABLE, Store
from mcp_actions.store.schema import whole_schema
from mcp_actions.store.versions import MIGRATIONS
from tests.support.postgres import kill_after_statement, race


def test_migrations_build_exactly_the_declared_tables(stored):
    with stored.store.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, whole_schema()) == []
        for table in whole_schema().tables.values():  # Alembic does not compare primary keys
            key = inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()
    assert ScriptDirectory(str(MIGRATIONS)).get_heads() == [LATEST]


def test_processes_that_start_at_once_share_one_schema_and_one_key(stored, workspace, home):
    seen = race(
        workspace,
        8,
        """
        def race(ws, number):
            ws.secrets.set(f"s{number}", f"value-{number}")
            return [ws.vault.ensure().fingerprint, ws.store.identity()]
        """,
    )
    assert seen == [[stored.vault.check().fingerprint, stored.store.identity()]] * 8
    assert [stored.secrets.get(f"s{n}") for n in range(8)] == [f"value-{n}" for n in range(8)]
    assert len(list(home.glob("*.key"))) == 1


def test_database_of_a_newer_release_is_refused_and_left_alone(stored, workspace):
    with stored.store.transaction() as connection:
        connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '0999'"))
    done = workspace.cli("secret", "set", "a", input="value", check=False)
    assert done.returncode == 1
    assert "newer release" in done.stderr and "Upgrade" in done.stderr
    assert stored.secrets.list() == []
    with pytest.raises(StoreUnavailable, match="newer release"):
        workspace.open().store.rows("secrets")


def test_quick_read_gives_the_same_rows(stored, workspace):
    assert stored.store.rows("inbox") == []
    for key in ("it's", "other"):
        stored.inbox.post("drift", key, "changed")
    for store in (stored.store, workspace.open().store):
        assert [row["key"] for row in store.rows("inbox", kind="drift", key="it's")] == ["it's"]


def test_kill_during_migration_leaves_no_half_schema(each_database, workspace):
    kill_after_statement(workspace, "CREATE TABLE journal", "log")
    # Any table left behind would make this second migration fail.
    opened = workspace.open()
    opened.secrets.set("a", "value")
    assert opened.secrets.get("a") == "value"


def test_full_disk_during_migration_is_named_and_recovered_from(workspace):
    done = workspace.python(
        """
        import resource, runpy, sys
        sys.dont_write_bytecode = True
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
        runpy.run_module("mcp_actions", run_name="__main__")
        """,
        "log",
        check=False,
    )
    assert done.returncode == 1
    assert "free disk space" in done.stderr and "Traceback" not in done.stderr
    workspace.open().secrets.set("a", "value")


def test_failed_transaction_changes_nothing(stored):
    stored.secrets.set("a", "value")
    with pytest.raises(StoreUnavailable), stored.store.transaction() as connection:
        connection.execute(text("DELETE FROM secrets"))
        connection.execute(text("SELECT * FROM nowhere"))
    assert stored.secrets.get("a") == "value"


def test_heavy_libraries_load_only_when_needed(workspace):
    workspace.add("plain", {"url": "https://example.com/${HOME}"})
    workspace.open().secrets.set("a", "value")
    workspace.python(
        """
        import pathlib, sys
        from mcp_actions.caller import PERSON
        from mcp_actions.workspace import Workspace
        ws = Workspace(pathlib.Path.cwd())
        ws.references.fill(ws.registry.server("plain"), PERSON), ws.call_log
        assert [row["name"] for row in ws.store.rows("secrets", name="a")] == ["a"]
        assert "sqlalchemy" not in sys.modules
        assert ws.secrets.get("a") == "value"
        assert not {"alembic", "keyring", "apprise", "psycopg"} & set(sys.modules)
        """
    )


def test_damaged_file_is_named_and_kept(home):
    home.mkdir()
    store = Store(home)
    store.file.write_bytes(b"not a database" * 100)
    with pytest.raises(StoreUnavailable, match="not a database"):
        store.identity()
    assert store.file.read_bytes() == b"not a database" * 100


def test_everything_in_the_home_folder_is_owner_only_f21(workspace, home):
    opened = workspace.open()
    opened.secrets.set("a", "very-secret-value")
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    files = [file for file in home.iterdir() if file.suffix != ".lock"]
    assert {file.suffix for file in files} == {".key", ".sqlite3", ".sqlite3-wal", ".sqlite3-shm"}
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    opened.store.close()
    assert b"very-secret-value" not in opened.store.file.read_bytes()


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:hunter22@127.0.0.1:{port}/db",
        "postgres://me@127.0.0.1:{port}/db?password=hunter22",
        "postgresql+asyncpg://me:hunter22@127.0.0.1:{port}/db",
        "postgresql://me:a@hunter22@127.0.0.1:{port}/db",
        "postgresql://me:hunter22@127.0.0.1:port/db",
        "postgresql://me:hunter22/db",
        "host=127.0.0.1 password=hunter22",
        "mysql://me:hunter22@127.0.0.1:{port}/db",
        "sqlite:///hunter22",
    ],
)
def test_password_stays_out_of_errors(home, address):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(StoreUnavailable, match="MCP_ACTIONS_DATABASE_URL") as caught:
            Store(home, address.format(port=closed.getsockname()[1])).identity()
    assert "hunter22" not in str(caught.value)
    assert caught.value.__cause__ is None


def test_database_can_be_shared_with_another_user_of_alembic(home, postgres_url):
    import psycopg

    with psycopg.connect(postgres_url) as other:
        other.execute("CREATE TABLE alembic_version AS SELECT 'f00d' AS version_num")
    assert Store(home, postgres_url).identity() == Store(home, postgres_url).identity()


def test_only_a_transaction_that_asks_for_it_skips_the_wait_for_the_disk(workspace):
    store, levels = workspace.open().store, []
    for options in ({}, {"synced": False}, {}):
        with store.transaction(**options) as connection:
            levels.append(connection.exec_driver_sql("PRAGMA synchronous").scalar())
    assert levels == [2, 1, 2]
