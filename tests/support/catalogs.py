"""Generated catalogs, imported and run in the test's own process."""

import importlib
import sys

import pytest

from mcp_actions import loop


def _forget_catalog():
    for name in [name for name in sys.modules if name.partition(".")[0] in ("catalog", "flows")]:
        del sys.modules[name]
    importlib.invalidate_caches()


@pytest.fixture
def connect(workspace, monkeypatch):
    """`connect(server, **settings)` adds and syncs a server, and returns its catalog module."""
    from mcp_actions.runtime.workspaces import workspace_at

    def connect(server, name="app", **settings):
        workspace.add(name, server, **settings)
        workspace.sync(name)
        _forget_catalog()
        return importlib.import_module(f"catalog.{name}")

    monkeypatch.syspath_prepend(workspace.root)
    yield connect
    _forget_catalog()
    if "pool" in vars(used := workspace_at(workspace.root.resolve())):
        loop.run(used.pool.close())


@pytest.fixture
def in_prefect(prefect_api, monkeypatch):
    """Flows of this process, and of its children, report to the test's Prefect server."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    with temporary_settings({PREFECT_API_URL: prefect_api}):
        yield
