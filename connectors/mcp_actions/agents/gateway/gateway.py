"""One caller's gateway: keeps its menus current, and announces what changes."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.subscriptions import (
    PromptsListChanged,
    ResourcesListChanged,
    ResourceUpdated,
    ToolsListChanged,
    event_from_wire,
)

from mcp_actions import policy
from mcp_actions.agents.gateway.menu import Menu
from mcp_actions.agents.gateway.refresher import Refresher, list_now
from mcp_actions.agents.gateway.rounds import Rounds
from mcp_actions.agents.gateway.turn import Turn
from mcp_actions.caller import Caller
from mcp_actions.credentials.masking import masked
from mcp_actions.errors import ActionError, StoreUnavailable
from mcp_actions.files import Json
from mcp_actions.listings.records import Listing
from mcp_actions.operations.exposure import Exposure, expose
from mcp_actions.registry.server import BUILT_IN
from mcp_actions.workspace import Workspace

LOOK_EVERY = 0.25  # at the files, so that a change is announced well within a second
STORE_EVERY = 5.0  # for sign-ins, secrets and listings that other processes changed
RELIST_PAUSE = 0.1  # a burst of announcements costs one listing; doubles while they keep coming
LONGEST_RELIST_PAUSE = 60.0

logger = logging.getLogger(__name__)


class Gateway:
    """`only` keeps it to one server. Without `prompt`, every Ask goes to the inbox."""

    def __init__(
        self,
        ws: Workspace,
        caller: Caller,
        refresher: Refresher,
        *,
        only: str | None = None,
        search: bool = False,
        prompt: bool = True,
    ) -> None:
        self.ws = ws
        self.caller = caller
        self.search = search
        # Nobody sits in front of a workflow's agent, so what answers a prompt is no person.
        self.prompt = prompt and caller.audience != "workflow"
        self.rounds = Rounds()
        self.turns: dict[str, list[Turn]] = {}
        """The calls under way, for each server that this caller has used."""
        self.menus: dict[str | None, Menu] = {}
        """As they stood at most `LOOK_EVERY` ago. They route calls, and never decide them."""
        self._only = None if only == BUILT_IN else only  # its execute_tool runs the others' tools
        self._refresher = refresher
        self._news: dict[str | None, InMemorySubscriptionBus] = {}
        self._offer: tuple[list[Exposure], str | None] = ([], None)
        self._sources: list[object] = []
        self._read_at = 0.0
        self._reading = asyncio.Lock()
        self._outdated: dict[str, bool] = {}
        """Servers being listed again, and whether each has announced a change since that began."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._stop_hearing = ws.pool.on_notification(self._hear)
        self._spawn(self._watch())

    def news(self, only: str | None) -> InMemorySubscriptionBus:
        return self._news.setdefault(only, InMemorySubscriptionBus())

    async def current_menu(self, only: str | None, *, afresh: bool = False) -> Menu:
        """The menu as the files stand now; with `afresh`, as the store does too."""
        if afresh or not self._read_at or self._files_changed():
            # A request that is cancelled halfway must not take the announcements with it.
            await asyncio.shield(self._update(afresh=afresh))
        if only not in self.menus:
            self.menus[only] = self._menu(only)
        return self.menus[only]

    async def close(self) -> None:
        self._stop_hearing()
        self.rounds.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.ws.pool.release(self.caller.session)

    async def _watch(self) -> None:
        while True:
            try:
                await self._update(afresh=time.monotonic() - self._read_at > STORE_EVERY)
            except Exception:  # announcements must outlive whatever went wrong this once
                logger.exception("Could not bring the tool list up to date.")
            await asyncio.sleep(LOOK_EVERY)

    async def _update(self, *, afresh: bool) -> None:
        async with self._reading:
            sources = self._look()
            unchanged = sources == self._sources
            if unchanged and not afresh:
                return
            offer = await asyncio.to_thread(self._read, self._offer[0] if unchanged else [])
            self._sources, self._read_at = sources, time.monotonic()
            if offer != self._offer:
                self._offer = offer
                before, self.menus = self.menus, {only: self._menu(only) for only in self.menus}
                for only, menu in before.items():
                    await self._announce(only, menu, self.menus[only])
            self._refresh_what_is_due()

    def _files_changed(self) -> bool:
        return self._look() != self._sources  # quick: equal things here are the same objects

    def _look(self) -> list[object]:
        """All that a menu is made from and that can be looked at without the store."""
        try:
            registry = self.ws.registry
        except ActionError as error:
            return [str(error)]
        sources: list[object] = [registry, self._refresher.listings_made]
        for name in [self._only] if self._only else registry.servers:
            try:
                sources.append(self.ws.listings.pinned(name))
            except ActionError as error:
                sources.append(str(error))
        return sources

    def _read(self, known: list[Exposure]) -> tuple[list[Exposure], str | None]:
        """Whatever cannot be read is withheld: older rules never stand in for it."""
        try:
            registry = self.ws.registry
            policy.check_caller(registry, self.caller)
        except ActionError as error:
            return [], str(error)
        names = [self._only] if self._only else [*registry.servers, BUILT_IN]
        before = {exposure.server: exposure for exposure in known}
        return [self._expose(name, before.get(name)) for name in names], None

    def _expose(self, name: str, before: Exposure | None) -> Exposure:
        try:
            with suppress(StoreUnavailable):  # the rules need no store, so the list need not empty
                return expose(self.ws, self.caller, name)
            return before or expose(self.ws, self.caller, name, as_pinned=True)
        except ActionError as error:
            reason = str(error).rstrip(".")
            return Exposure(name, reason, Listing(), False, {}, policy.Decision("block", reason))

    def _menu(self, only: str | None) -> Menu:
        exposures, problem = self._offer
        chosen = [exposure for exposure in exposures if only in (None, exposure.server)]
        return Menu(chosen, bare=only is not None, problem=problem)

    async def _announce(self, only: str | None, old: Menu, new: Menu) -> None:
        news = self.news(only)
        if new.tools != old.tools and not self.search:
            await news.publish(ToolsListChanged())
        if new.prompts != old.prompts:
            await news.publish(PromptsListChanged())
        if (new.resources, new.templates) != (old.resources, old.templates):
            await news.publish(ResourcesListChanged())

    def _refresh_what_is_due(self) -> None:
        try:
            servers = self.ws.registry.servers
        except ActionError:
            return
        for exposure in self._offer[0]:
            if not exposure.withheld and (server := servers.get(exposure.server)):
                # A second copy of a program that is in use may clash with the first.
                in_use = server.name in self.turns
                self._refresher.consider(server, self.caller, listed=exposure.listed, keep=in_use)

    def _hear(self, server: str, session: str, method: str, params: Json) -> None:
        if session != self.caller.session:
            return
        event = event_from_wire(method, params)
        if method == "notifications/message" and self.turns.get(server):
            self.turns[server][-1].log(masked(params))
        elif isinstance(event, ResourceUpdated):
            self._spawn(self._pass_on_update(server, event.uri))
        elif event:
            if server not in self._outdated:
                self._spawn(self._list_again(server))
            self._outdated[server] = True

    async def _pass_on_update(self, server: str, uri: str) -> None:
        await self.news(server).publish(ResourceUpdated(uri))
        menu = self.menus.get(None)
        if menu and menu.holders(uri)[0] == [server]:
            await self.news(None).publish(ResourceUpdated(uri))
        await self.news(None).publish(ResourceUpdated(Menu.qualified(server, uri)))

    async def _list_again(self, name: str) -> None:
        pause = RELIST_PAUSE
        try:
            while self._outdated[name]:
                await asyncio.sleep(pause)
                self._outdated[name], pause = False, min(pause * 2, LONGEST_RELIST_PAUSE)
                await list_now(self.ws, self.ws.registry.server(name), self.caller, keep=True)
                await self._update(afresh=True)
        except ActionError as error:
            logger.info("Could not list %s: %s", name, error)
        finally:
            del self._outdated[name]

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
