"""Both databases for tests. PostgreSQL is the server that MCP_ACTIONS_TEST_POSTGRES names."""

import json
import os
import signal
import textwrap
import uuid
from urllib.parse import urlsplit

import pytest


@pytest.fixture
def postgres_url():
    server = os.environ.get("MCP_ACTIONS_TEST_POSTGRES")
    if not server:
        pytest.skip("MCP_ACTIONS_TEST_POSTGRES is not set")
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield urlsplit(server)._replace(path=f"/{name}").geturl()
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def each_database(request, monkeypatch):
    """Runs a test on both databases. Processes that it starts use the same one."""
    if request.param == "postgres":
        monkeypatch.setenv("MCP_ACTIONS_DATABASE_URL", request.getfixturevalue("postgres_url"))
    return request.param


@pytest.fixture
def stored(each_database, workspace):
    """An open workspace, on each database in turn."""
    opened = workspace.open()
    yield opened
    opened.call_log.flush()
    opened.store.close()


_RACE = """
import json, multiprocessing, os, pathlib
import alembic.command, mcp_actions.store.engines
from mcp_actions.workspace import Workspace

def racer(number):
    ws = Workspace(pathlib.Path.cwd())
    start.wait()
    return race(ws, number)

{code}

forks = multiprocessing.get_context("fork")
start = forks.Barrier({count})
with forks.Pool({count}) as pool:
    print(json.dumps(pool.map(racer, range({count}), chunksize=1)))
"""


def race(workspace, count, code):
    """What `race(ws, number)`, defined in `code`, returns in processes that start it together."""
    done = workspace.python(_RACE.format(code=textwrap.dedent(code), count=count))
    return json.loads(done.stdout)


_DIE_AT = """
import os, runpy, signal, sys
from sqlalchemy import Engine, event

beginning = sys.argv.pop(1)

@event.listens_for(Engine, "after_cursor_execute")
def die(connection, cursor, statement, *rest):
    if statement.strip().startswith(beginning):
        os.kill(os.getpid(), signal.SIGKILL)

runpy.run_module("mcp_actions", run_name="__main__")
"""


def kill_after_statement(workspace, beginning, *command):
    """Run a command, and `kill -9` it right after the first SQL statement that begins so."""
    done = workspace.python(_DIE_AT, beginning, *command, check=False)
    assert done.returncode == -signal.SIGKILL, done.stderr
