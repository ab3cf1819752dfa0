"""Listing servers in the background. It changes what was seen, and never what is pinned."""

import asyncio
import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from mcp_actions.caller import Caller
from mcp_actions.errors import ActionError
from mcp_actions.listings.records import Listing
from mcp_actions.registry.server import Server
from mcp_actions.workspace import Workspace

FRESH_FOR = 900.0
RETRY = 30.0  # for a server that has never been listed
SETTLE = 30.0  # an agent that has just started gets the machine to itself
AT_ONCE = 4
SLOW = 5.0  # a server that takes longer stops counting, so that it holds up no other

logger = logging.getLogger(__name__)


async def list_now(ws: Workspace, server: Server, caller: Caller, *, keep: bool = False) -> Listing:
    """List a server and record it. Without `keep`, on a connection that is closed afterwards."""
    if not keep:
        caller = replace(caller, session=f"listing:{secrets.token_hex(8)}")
    try:
        listing = await ws.pool.listing(server, caller)
        await asyncio.to_thread(ws.listings.record_seen, server, listing)
    except ActionError as error:
        await asyncio.to_thread(ws.listings.record_failure, server, str(error))
        raise
    finally:
        if not keep:
            await ws.pool.release(caller.session)
    return listing


class Refresher:
    """Shared by the gateways of one process, so that a server is listed once for all of them."""

    def __init__(self, ws: Workspace) -> None:
        self._ws = ws
        self._settled = time.monotonic() + SETTLE
        self._due: dict[str, tuple[Server, float]] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(AT_ONCE)
        self.listings_made = 0

    def consider(self, server: Server, caller: Caller, *, listed: bool, keep: bool) -> None:
        """Start listing the server if it is time."""
        known, due = self._due.get(server.name, (None, 0.0))
        if known != server:
            due = self._settled if listed else 0.0
        if time.monotonic() >= due and server.name not in self._running:
            self._due[server.name] = (server, time.monotonic() + (FRESH_FOR if listed else RETRY))
            task = asyncio.create_task(self._refresh(server, caller, keep))
            self._running[server.name] = task
            task.add_done_callback(lambda _: self._running.pop(server.name))

    async def close(self) -> None:
        tasks = list(self._running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _refresh(self, server: Server, caller: Caller, keep: bool) -> None:
        try:
            seen = await asyncio.to_thread(self._ws.listings.seen, server)
            if not (seen and seen.listed_at and time.time() - seen.listed_at < FRESH_FOR):
                await self._slots.acquire()
                with self._slot_for_a_while():
                    await list_now(self._ws, server, caller, keep=keep)
            self.listings_made += 1
        except ActionError as error:
            logger.info("Could not list %s: %s", server.name, error)

    @contextmanager
    def _slot_for_a_while(self) -> Iterator[None]:
        with ExitStack() as slot:  # closing it twice releases once
            slot.callback(self._slots.release)
            slot.callback(asyncio.get_running_loop().call_later(SLOW, slot.close).cancel)
            yield
