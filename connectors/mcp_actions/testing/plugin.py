"""The pytest plugin. Every pytest run loads it, so Prefect waits until the fixture is used."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from mcp_actions.testing.fakes import Actions


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--record-actions",
        action="store_true",
        help="Make the real calls of tests that use actions.replay(), and save the answers.",
    )


@pytest.fixture
def actions(
    request: pytest.FixtureRequest,
    monkeypatch: pytest.MonkeyPatch,
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[Actions]:
    """Fakes for the catalog's actions. While it is in use, an unfaked call fails."""
    from mcp_actions.runtime import workspaces
    from mcp_actions.testing.fakes import Actions
    from mcp_actions.testing.stand_ins import StandIns

    fakes = Actions(request.path.parent, record=request.config.getoption("--record-actions"))
    stand_ins = StandIns(fakes, tmp_path_factory.mktemp("mcp-actions"))
    monkeypatch.setattr(workspaces, "stand_in", stand_ins.workspace_at)
    monkeypatch.setenv(workspaces.UNDER_TEST, request.node.name)
    yield fakes
    stand_ins.close()
    fakes.close()
