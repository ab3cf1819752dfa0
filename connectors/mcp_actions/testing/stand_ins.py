"""Workspaces whose connections and approvals end at the test's fakes."""

import os
import secrets
from pathlib import Path
from typing import Any
from unittest.mock import patch

from mcp_actions import loop
from mcp_actions.caller import Caller
from mcp_actions.files import Json
from mcp_actions.registry.server import Server
from mcp_actions.store.database import Store
from mcp_actions.store.inbox import Inbox
from mcp_actions.testing.fakes import Actions
from mcp_actions.workspace import Workspace


class StandIns:
    """Each has the real registry and listings, and a scratch store in place of the user's."""

    def __init__(self, fakes: Actions, scratch: Path) -> None:
        self._fakes = fakes
        self._scratch = scratch
        self._workspaces: dict[Path, Workspace] = {}
        self._real: list[Workspace] = []

    def workspace_at(self, root: Path) -> Workspace:
        if root not in self._workspaces:
            self._workspaces.setdefault(root, self._stand_in(root))
        return self._workspaces[root]

    def close(self) -> None:
        for real in self._real:
            if "pool" in vars(real):
                loop.run(real.pool.close())

    def _stand_in(self, root: Path) -> Workspace:
        real, workspace = Workspace(root), Workspace(root)
        self._real.append(real)
        store = Store(self._scratch, f"sqlite:///{self._scratch / 'store.sqlite3'}")
        vars(workspace).update(
            home=self._scratch,
            store=store,
            inbox=Inbox(store, on_new=lambda _item: None),
            pool=_Pool(self._fakes, real),
            approvals=_Approvals(self._fakes),
        )
        with patch.dict(
            os.environ, MCP_ACTIONS_KEY=secrets.token_hex(32)
        ):  # never the user's keyring
            workspace.vault.ensure()
        return workspace


class _Pool:
    def __init__(self, fakes: Actions, real: Workspace) -> None:
        self._fakes = fakes
        self._real = real

    async def connect(self, *_args: object, **_options: object) -> None:
        """There is nothing to connect to; a recording connects with its first request."""

    async def request(
        self, server: Server, caller: Caller, method: str, params: Json, **options: Any
    ) -> Json:
        return await self._fakes.answer(
            server.name,
            method,
            params,
            lambda: self._real.pool.request(server, caller, method, params, **options),
        )


class _Approvals:
    """Answers at once. The id of a request is its verdict."""

    def __init__(self, fakes: Actions) -> None:
        self._fakes = fakes

    def request(self, _caller: Caller, server: str, tool: str, *_: object, **__: object) -> str:
        return "approved" if self._fakes.approves(server, tool) else "denied"

    def consume(self, verdict: str) -> str:
        return verdict
