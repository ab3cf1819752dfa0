"""One connection's life. A task of its own opens and closes it, whoever uses it in between."""

from __future__ import annotations

import asyncio
import contextvars
import copy
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from mcp import MCPError

from mcp_actions.credentials.masking import mask
from mcp_actions.errors import ActionError
from mcp_actions.registry.server import Server
from mcp_actions.upstream.dialing import Dialer, Route
from mcp_actions.upstream.exchange import Exchange, LinkFailure, OnNotification
from mcp_actions.upstream.link import Link
from mcp_actions.upstream.session import Request, Session

if TYPE_CHECKING:
    from mcp_actions.upstream.client import Client

logger = logging.getLogger(__name__)

SHORTEST_OPEN_WAIT = 10.0  # a short timeout for answers should still let a program start
PULSE_WAIT = 30.0

Prepare = Callable[[], tuple[Server, "Client | None"]]
"""Fills in references and builds the HTTP client. It blocks, so it runs in a thread."""


class Connection:
    def __init__(
        self,
        server: Server,
        root: Path,
        prepare: Prepare,
        route: Route,
        on_notification: OnNotification,
        *,
        timeout: float,
        answers: bool,
        follow_changes: bool,
    ) -> None:
        self.server = server
        self.route: Route | None = None
        self.session: Session | None = None
        self.users = 0
        self.retired = False
        self.dismissed = False
        self._root = root
        self._on_notification = on_notification
        self._answers = answers
        self._follow_changes = follow_changes
        self._loop = asyncio.get_running_loop()
        self.last_used = self._loop.time()
        self._dialer: Dialer | None = None
        self._failure: Exception = LinkFailure("was closed while it started.", retryable=False)
        self._settled = asyncio.Event()
        self._doubted = asyncio.Event()
        self._life = anyio.CancelScope()
        # References are filled in the caller's context, where Prefect keeps its settings. The
        # owner gets an empty one, or it would keep the first caller's flow run alive.
        prepared = asyncio.create_task(asyncio.to_thread(prepare))
        self.owner = asyncio.create_task(
            self._own(prepared, route, max(timeout, server.timeout, SHORTEST_OPEN_WAIT)),
            context=contextvars.Context(),
        )

    @property
    def usable(self) -> bool:
        return not self.retired and (self.session is None or self.session.link.alive)

    async def opened(self, timeout: float) -> Session:
        seconds = max(timeout, SHORTEST_OPEN_WAIT)
        try:
            async with asyncio.timeout(seconds):
                await self._settled.wait()
        except TimeoutError:
            if self.users == 1:
                self.retire()
            raise _no_handshake(seconds) from None
        if self.session is None:
            raise copy.copy(self._failure)
        return self.session

    def last_words(self) -> str:
        session = self._dialer.session if self._dialer else None
        return session.link.last_words() if session else ""

    def leave(self) -> None:
        self.users -= 1
        self.last_used = self._loop.time()
        if self.retired:
            self.retire()

    def retire(self) -> None:
        """Take no new calls, and close when those under way have ended."""
        self.retired = True
        if not self.users:
            self._life.cancel()

    def dismiss(self) -> None:
        """Close now."""
        self.retired = self.dismissed = True
        self._life.cancel()

    def doubt(self) -> None:
        """A call has timed out: find out whether the whole server hangs."""
        self._doubted.set()

    async def _own(
        self,
        prepared: asyncio.Task[tuple[Server, Client | None]],
        route: Route,
        seconds: float,
    ) -> None:
        async with AsyncExitStack() as cleanup:
            cleanup.callback(prepared.cancel)
            try:
                with self._life:
                    with anyio.fail_after(seconds):
                        filled, client = await prepared
                        if client:
                            cleanup.push_async_callback(client.close)
                        self._dialer = Dialer(filled, self._root, client, self._converse)
                        session, self.route = await self._dialer.dial(route)
                    self.session = session
                    self._settled.set()
                    await self._watch(session)
            except TimeoutError:
                self._failure = _no_handshake(seconds)
            except (ActionError, LinkFailure) as error:
                self._failure = error
            except Exception as error:
                logger.debug("Connecting to %s failed: %s", self.server.name, mask(repr(error)))
                self._failure = LinkFailure(f"cannot be reached: {error!r}", retryable=False)
            self.retired = True
            self._settled.set()
            if self._dialer and self._dialer.session:
                await self._dialer.session.close()

    def _converse(self, link: Link) -> Session:
        return Session(link, self._on_notification, answers=self._answers)

    async def _watch(self, session: Session) -> None:
        async with anyio.create_task_group() as chores:
            chores.start_soon(self._take_pulse, session)
            if self._follow_changes:
                chores.start_soon(session.follow_changes)
            await asyncio.wait([session.running])
            chores.cancel_scope.cancel()

    async def _take_pulse(self, session: Session) -> None:
        pulse = Request("server/discover" if session.modern else "ping", {})
        while True:
            await self._doubted.wait()
            exchange = Exchange(PULSE_WAIT)
            try:
                async with exchange.start_clock():
                    with suppress(MCPError, ActionError, LinkFailure):  # a sign of life, too
                        await session.request(pulse, exchange)
            except TimeoutError:
                self.retire()
            self._doubted.clear()


def _no_handshake(seconds: float) -> LinkFailure:
    return LinkFailure(
        f"did not finish connecting within {seconds:g} s. If it is only slow, raise its `timeout`.",
        retryable=False,
    )
