"""From a server's settings to an open session, falling back where it is an old one."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_actions.registry.server import Server
from mcp_actions.upstream.exchange import LinkFailure
from mcp_actions.upstream.link import Link
from mcp_actions.upstream.session import Session
from mcp_actions.upstream.stdio import StdioLink

if TYPE_CHECKING:
    from mcp_actions.upstream.client import Client

_MAY_BE_SSE = frozenset({200, 400, 404, 405, 406, 415, 501})


@dataclass(frozen=True)
class Route:
    """A way to reach a server. The one that worked is tried first the next time."""

    sse: bool = False
    probe: bool = True


class Dialer:
    """One attempt to connect. `session` is the latest that it made, which the owner closes."""

    def __init__(
        self,
        filled: Server,
        root: Path,
        client: Client | None,
        converse: Callable[[Link], Session],
    ) -> None:
        self.session: Session | None = None
        self._filled = filled
        self._root = root
        self._client = client
        self._converse = converse

    async def dial(self, route: Route) -> tuple[Session, Route]:
        sse = Route(sse=True, probe=False)  # that transport is older than the probe
        if self._filled.transport == "sse" or route.sse:
            return await self._try(sse)
        try:
            return await self._try(route)
        except LinkFailure as failure:
            if self._filled.transport == "auto" and failure.status in _MAY_BE_SSE:
                async with _or_else(failure):
                    return await self._try(sse)
            died = self.session and not self.session.link.alive
            if died and route.probe:  # some old servers end at a method that they do not know
                return await self._try(Route(probe=False))
            raise

    async def _try(self, route: Route) -> tuple[Session, Route]:
        if self.session:
            await self.session.close()
        session = self.session = self._converse(self._link(route))
        await session.open(probe=route.probe)
        return session, Route(route.sse, probe=session.modern or session.handshake.probe_answered)

    def _link(self, route: Route) -> Link:
        if self._client is None:
            return StdioLink(self._filled, self._root)
        from mcp_actions.upstream.sse import SseLink
        from mcp_actions.upstream.streamable import StreamableLink

        return (SseLink if route.sse else StreamableLink)(self._client)


@asynccontextmanager
async def _or_else(first: LinkFailure) -> AsyncIterator[None]:
    """Where the fallback is turned away too, the first failure says more."""
    try:
        yield
    except LinkFailure as failure:
        raise (first if failure.status in _MAY_BE_SSE else failure) from None
