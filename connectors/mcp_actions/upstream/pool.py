"""The connections of one process: opened on first use, shared, and replaced when they die."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import os
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mcp import MCPError

from mcp_actions import loop
from mcp_actions.caller import Caller
from mcp_actions.credentials.masking import mask, masked
from mcp_actions.errors import (
    ActionError,
    InvalidSettings,
    OutcomeUnknown,
    RequestRefused,
    ServerUnavailable,
    SignInRequired,
)
from mcp_actions.files import Json
from mcp_actions.listings.records import Listing
from mcp_actions.registry.server import Server
from mcp_actions.upstream.connection import Connection
from mcp_actions.upstream.dialing import Route
from mcp_actions.upstream.exchange import TOO_LARGE, Exchange, LinkFailure, OnProgress, OnQuestion
from mcp_actions.upstream.listing import read_listing
from mcp_actions.upstream.session import Request, Session

if TYPE_CHECKING:
    from mcp_actions.credentials.oauth.sign_ins import SignIns
    from mcp_actions.credentials.references import References
    from mcp_actions.registry.records import Registry
    from mcp_actions.upstream.client import Client

logger = logging.getLogger(__name__)

# Only connections of a session expire. Closing one loses the server's state, hence the patience.
IDLE_LIFE = 3600.0
CROWD = 64
IDLE_LIFE_IN_A_CROWD = 120.0
SWEEP_EVERY = 30.0

_SETTINGS = ("command", "args", "env", "cwd", "url", "headers", "transport", "oauth")

Listener = Callable[[str, str, str, Json], None]
_Key = tuple[str, str, str | None, str | None]

_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
_inherited: list[object] = []


class Pool:
    """Every coroutine here runs on the loop of `mcp_actions.loop`."""

    def __init__(
        self,
        root: Path,
        references: References,
        sign_ins: SignIns,
        registry: Callable[[], Registry],
    ) -> None:
        self._registry = registry
        self._root = root
        self._references = references
        self._sign_ins = sign_ins
        self._listeners: list[Listener] = []
        self._start_afresh()
        _pools.add(self)

    def _start_afresh(self) -> None:
        self._current: dict[_Key, Connection] = {}
        self._open: dict[Connection, _Key] = {}  # also those that are retired, until they close
        self._routes: dict[str, tuple[Server, Route]] = {}
        self._sweeper: asyncio.TimerHandle | None = None
        self._closes_at_exit = False

    async def request(
        self,
        server: Server,
        caller: Caller,
        method: str,
        params: Json,
        *,
        timeout: float,
        on_progress: OnProgress | None = None,
        on_question: OnQuestion | None = None,
        input_schema: Json | None = None,
        capabilities: Json | None = None,
        rounds: Json | None = None,
    ) -> Json:
        """Send one request and return its result, unchanged.

        Raises ServerUnavailable or SignInRequired only if it provably did not run, OutcomeUnknown
        if it may have, and RequestRefused for a JSON-RPC error. A deadline or a cancellation is
        passed on to the server.

        The last three concern 2026 servers alone. `input_schema` names the arguments to repeat in
        headers, and `capabilities` are sent in place of ours. With `rounds`, which is added to
        the params, an `input_required` result is returned instead of put to `on_question`.
        """
        request = Request(method, params, on_progress, input_schema, capabilities, rounds)
        may_resend = True
        while True:
            connection = self._connection(server, caller, timeout, on_question is not None)
            exchange = Exchange(timeout, on_question)
            try:
                session = connection.session or await connection.opened(timeout)
                async with exchange.start_clock():
                    return await session.request(request, exchange)
            except MCPError as error:
                raise _refused(server, request, error) from None
            except TimeoutError:
                connection.doubt()
                failure: Exception = LinkFailure(f"did not answer within {timeout:g} s.")
            except ActionError as error:
                failure = error
                if isinstance(error, SignInRequired):
                    connection.retire()  # so that a corrected secret is filled in afresh
            except LinkFailure as error:
                failure = error
                if error.stale and connection.session and not connection.dismissed:
                    connection.retire()
                    if may_resend and not exchange.may_have_run:
                        may_resend = False
                        continue
            finally:
                connection.leave()
            raise await self._explain(connection, failure, exchange)

    async def connect(self, server: Server, caller: Caller, *, timeout: float) -> Session:
        """Open the connection now, unless it is open. Raises like `request` before it sends."""
        connection = self._connection(server, caller, timeout, False)
        try:
            return connection.session or await connection.opened(timeout)
        except LinkFailure as failure:
            raise await self._explain(connection, failure, Exchange(timeout)) from None
        finally:
            connection.leave()

    async def listing(self, server: Server, caller: Caller) -> Listing:
        session = await self.connect(server, caller, timeout=server.timeout)
        ask = partial(self.request, server, caller, timeout=server.timeout)
        try:
            return await read_listing(server.name, session, ask)
        except OutcomeUnknown as error:  # listing changes nothing
            raise ServerUnavailable(
                str(error), server=server.name, retryable=not error.timed_out
            ) from None

    def on_notification(self, listener: Listener) -> Callable[[], None]:
        """Call `listener(server, session, method, params)`. Returns what unsubscribes it."""
        self._listeners.append(listener)
        return partial(self._listeners.remove, listener)

    async def release(self, session: str) -> None:
        """Close the connections of one session."""
        await _dismiss([each for each, key in self._open.items() if key[1] == session])

    async def close(self) -> None:
        """Close every connection. A later request opens a new one."""
        await _dismiss(list(self._open))

    def _connection(self, server: Server, caller: Caller, timeout: float, asks: bool) -> Connection:
        """The caller becomes one of its users, and must `leave` it."""
        key = (server.name, caller.session, caller.persona, caller.project)
        connection = self._current.get(key)
        if connection and connection.server is not server:
            if _same_settings(connection.server, server):
                connection.server = server
            else:
                connection.retire()
        if connection is None or not connection.usable:
            connection = self._current[key] = Connection(
                server,
                self._root,
                partial(self._prepare, server, caller),
                self._route(server, connection),
                partial(self._announce, server.name, caller.session),
                timeout=timeout,
                answers=asks or caller.kind == "agent",
                follow_changes=bool(self._listeners),
            )
            self._keep(connection, key)
        connection.users += 1
        return connection

    def _prepare(self, server: Server, caller: Caller) -> tuple[Server, Client | None]:
        filled = self._references.fill(server, caller)
        if filled.url is None:
            return filled, None
        from mcp_actions.upstream.client import Client  # programs alone need no aiohttp

        return filled, Client(filled, self._sign_ins.auth(server, filled))

    def _route(self, server: Server, previous: Connection | None) -> Route:
        if previous:
            self._remember_route(previous)
        known, route = self._routes.get(server.name, (server, Route()))
        return route if _same_settings(known, server) else Route()

    def _remember_route(self, connection: Connection) -> None:
        # A failure forgets it, because the server may have been upgraded.
        self._routes[connection.server.name] = (connection.server, connection.route or Route())

    def _keep(self, connection: Connection, key: _Key) -> None:
        def forget(_: object) -> None:
            del self._open[connection]
            if self._current.get(key) is connection:
                del self._current[key]
                self._remember_route(connection)

        self._open[connection] = key
        connection.owner.add_done_callback(forget, context=contextvars.Context())
        if not self._closes_at_exit:
            self._closes_at_exit = True
            loop.at_shutdown(self.close)
        if self._sweeper is None:
            self._sweep_later()

    def _sweep(self) -> None:
        events = asyncio.get_running_loop()
        expiring = [each for each, key in self._open.items() if key[1]]
        life = IDLE_LIFE_IN_A_CROWD if len(expiring) > CROWD else IDLE_LIFE
        for connection in expiring:
            if not connection.users and events.time() - connection.last_used > life:
                connection.retire()
        with suppress(InvalidSettings):  # it may be in the middle of an edit
            servers = self._registry().servers
            for connection, (name, *_) in list(self._open.items()):
                if name not in servers or not servers[name].enabled:
                    connection.retire()
        self._sweeper = None
        if self._open:
            self._sweep_later()

    def _sweep_later(self) -> None:
        self._sweeper = asyncio.get_running_loop().call_later(
            SWEEP_EVERY, self._sweep, context=contextvars.Context()
        )

    def _announce(self, server: str, session: str, method: str, params: Json) -> None:
        for listener in list(self._listeners):
            try:
                listener(server, session, method, params)
            except Exception:
                logger.exception("A listener failed on a notification from %s.", server)

    async def _explain(
        self, connection: Connection, failure: Exception, exchange: Exchange
    ) -> Exception:
        name = connection.server.name
        if not isinstance(failure, LinkFailure):
            unknown = OutcomeUnknown(str(failure), server=name)
            return unknown if exchange.may_have_run else failure
        message = mask(f"{name} {failure}") + connection.last_words()
        if exchange.may_have_run:
            return OutcomeUnknown(
                message,
                server=name,
                timed_out=exchange.timed_out,
                too_large=str(failure) == TOO_LARGE,
            )
        if failure.status == 401:
            return await asyncio.to_thread(self._sign_ins.challenged, connection.server)
        return ServerUnavailable(
            message,
            server=name,
            retryable=failure.retryable and not (connection.dismissed or exchange.timed_out),
            retry_after=failure.retry_after,
        )


def _same_settings(one: Server, other: Server) -> bool:
    return all(getattr(one, setting) == getattr(other, setting) for setting in _SETTINGS)


def _refused(server: Server, request: Request, error: MCPError) -> RequestRefused:
    raw = {"code": error.code, "message": error.message}
    if error.data is not None:
        raw["data"] = error.data
    message = f"{server.name} refused {request.method}: {error.message} (error {error.code})"
    return RequestRefused(mask(message), server=server.name, raw=masked(raw))


async def _dismiss(connections: list[Connection]) -> None:
    for connection in connections:
        connection.dismiss()
    if connections:
        await asyncio.wait([connection.owner for connection in connections])


def _start_afresh_in_fork() -> None:
    for pool in _pools:
        # Kept, because finalising the parent's connections here would disturb them there.
        _inherited.append(pool._open)
        pool._start_afresh()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_start_afresh_in_fork)
