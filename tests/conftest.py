import os
from pathlib import Path

import pytest
from hypothesis import settings

from mcp_actions.credentials import echoes, masking

pytest_plugins = [
    "tests.support.scripted",
    "tests.support.workspaces",
    "tests.support.processes",
    "tests.support.prefect_server",
    "tests.support.catalogs",
    "tests.support.postgres",
    "tests.support.authorization",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def folder_from(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set; .ci/run sets it")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def shared():
    """Outside data: tool listings of real servers, and other programs' configuration files."""
    return folder_from("MCP_ACTIONS_TEST_SHARED")


@pytest.fixture(scope="session")
def tools():
    """What .ci/install fetched: `node/bin/node` and `node_modules`."""
    return folder_from("MCP_ACTIONS_TEST_TOOLS")


@pytest.fixture(scope="session", autouse=True)
def away_from_the_users_state(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("MCP_ACTIONS_", "PREFECT_")) and "_TEST_" not in name:
                patch.delenv(name)
        patch.setenv("MCP_ACTIONS_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect")))
        patch.setenv("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
        patch.setenv("DO_NOT_TRACK", "1")
        patch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
        yield


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """This test's own MCP_ACTIONS_HOME."""
    folder = tmp_path_factory.mktemp("user") / "home"
    monkeypatch.setenv("MCP_ACTIONS_HOME", str(folder))
    return folder


@pytest.fixture(autouse=True)
def no_secrets_seen(monkeypatch):
    """A process remembers secrets for good, and one test's would garble another's messages."""
    monkeypatch.setattr(masking, "_forms", ())
    for known in (
        masking._lasting,
        masking._passing,
        echoes._lasting,
        echoes._tokens,
        echoes._sought,
    ):
        known.clear()
