"""The gateway as a bare ASGI app: who is calling, and which servers they mean."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from starlette.types import Receive, Scope, Send

from mcp_actions.agents.gateway.gateway import Gateway
from mcp_actions.agents.gateway.guard import refuse
from mcp_actions.agents.gateway.refresher import Refresher
from mcp_actions.agents.gateway.streamable import Request, Streamable
from mcp_actions.caller import Caller
from mcp_actions.errors import ActionError, NotFound
from mcp_actions.registry.server import BUILT_IN
from mcp_actions.workspace import Workspace

PATH = "/mcp"
RECHECK_EVERY = 2.0  # how long a revoked token's streams and upstream sessions outlive it

Authenticate = Callable[[str], Awaitable[Caller | None]]


class GatewayApp:
    """Serves `/mcp` (all servers) and `/mcp/<server>` (bare names), inside `running()`.

    Each token gets a gateway of its own. Nothing of a request's headers reaches an upstream.
    Wrap the app in a `Guard`.
    """

    def __init__(
        self,
        ws: Workspace,
        authenticate: Authenticate,
        *,
        search: bool = False,
        prompt: bool = True,
    ) -> None:
        self._ws = ws
        self._authenticate = authenticate
        self._search = search
        self._prompt = prompt
        self._refresher = Refresher(ws)
        self._served: dict[tuple[str, Caller], Streamable] = {}

    @staticmethod
    def handles(path: str) -> bool:
        return path == PATH or path.startswith(f"{PATH}/")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        rechecking = asyncio.create_task(self._drop_revoked())
        try:
            yield
        finally:
            rechecking.cancel()
            served, self._served = self._served, {}
            await asyncio.gather(self._refresher.close(), *(one.close() for one in served.values()))

    def end_streams(self) -> None:
        """End every response that is still open, so that the web server can stop."""
        for served in self._served.values():
            served.abort_all()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self.handles(scope["path"]):
            await refuse(send, 404, NotFound.code, f"The gateway is at {PATH}.")
            return
        request = Request(scope, receive, send, scope["path"][len(PATH) :].strip("/") or None)
        try:
            served = await self._served_for(request.headers.get("authorization", ""))
            if served and request.only and request.only not in served.gateway.menus:
                self._require_server(request.only)
        except ActionError as error:
            await refuse(send, 404 if isinstance(error, NotFound) else 503, error.code, str(error))
            return
        if served is None:
            message = "Send `Authorization: Bearer TOKEN`. `mcp-actions token create` makes one."
            await refuse(send, 401, "unauthorized", message, [(b"www-authenticate", b"Bearer")])
            return
        await served.handle(request)

    def _require_server(self, name: str) -> None:
        if name != BUILT_IN:
            self._ws.registry.server(name)

    async def _served_for(self, authorization: str) -> Streamable | None:
        scheme, _, token = authorization.partition(" ")
        token = token.strip()
        caller = await self._authenticate(token) if scheme.lower() == "bearer" and token else None
        if caller is None:
            return None
        served = self._served.get((token, caller))
        if served is None:
            # Whatever else its token may do, here it is an agent, under all of the agents' rules.
            agent = replace(caller, kind="agent", session=caller.session or secrets.token_hex(8))
            gateway = Gateway(
                self._ws, agent, self._refresher, search=self._search, prompt=self._prompt
            )
            served = self._served[token, caller] = Streamable(gateway)
        return served

    async def _drop_revoked(self) -> None:
        while True:
            await asyncio.sleep(RECHECK_EVERY)
            for token, caller in list(self._served):
                with suppress(ActionError):  # a store that is down has revoked nothing
                    if await self._authenticate(token) != caller:
                        await self._served.pop((token, caller)).close()
