"""Fresh databases on the PostgreSQL server that MCP_ACTIONS_TEST_POSTGRES names."""

import os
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
