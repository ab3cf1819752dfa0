"""The conversation with one server over one link, in whichever era it speaks."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp import ConnectionClosedError, MCPError
from mcp.shared import inbound
from mcp.shared.dispatcher import DispatchContext
from mcp.types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    CONNECTION_CLOSED,
    PROTOCOL_VERSION_META_KEY,
    REQUEST_TIMEOUT,
)
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from mcp_actions import limits
from mcp_actions.files import Json
from mcp_actions.upstream import questions
from mcp_actions.upstream.dispatcher import Dispatcher
from mcp_actions.upstream.exchange import (
    CURRENT,
    Exchange,
    LinkFailure,
    OnNotification,
    OnProgress,
)
from mcp_actions.upstream.handshake import ANSWERING, Handshake
from mcp_actions.upstream.link import Link

RELISTEN_PAUSES = (1, 2, 5, 15, 60)
# Whatever these say on the way in is about another connection.
_NOT_PASSED_ON = frozenset(
    {"progressToken", PROTOCOL_VERSION_META_KEY, CLIENT_INFO_META_KEY, CLIENT_CAPABILITIES_META_KEY}
)
_PLUMBING = ("notifications/progress", "notifications/cancelled", "notifications/subscriptions/")
# What SDK servers and proxies answer for a request that they abandoned while it ran.
_CUT_SHORT = {CONNECTION_CLOSED: "connection closed", REQUEST_TIMEOUT: "timed out"}


@dataclass(slots=True)
class Request:
    """See `Pool.request`."""

    method: str
    params: Json
    on_progress: OnProgress | None = None
    input_schema: Json | None = None
    capabilities: Json | None = None
    rounds: Json | None = None


class Session:
    def __init__(self, link: Link, on_notification: OnNotification, *, answers: bool) -> None:
        self.link = link
        self.modern = False
        self.mirrors_in_headers = False
        self._answers = answers
        self._on_notification = on_notification
        self._exchanges: dict[Exchange, None] = {}
        self._dispatcher = Dispatcher(link, most_requests=limits.SERVER_REQUESTS)
        self.handshake = Handshake(self._dispatcher, ANSWERING if answers else {})
        self.running = asyncio.create_task(self._dispatcher.serve(self._answer, self._hear))

    async def open(self, *, probe: bool) -> None:
        await asyncio.sleep(0)  # lets the dispatcher start
        await self.link.open()
        try:
            version = await self.handshake.agree(probe=probe)
        except ConnectionClosedError:
            raise LinkFailure(self.link.farewell) from None
        except MCPError as error:
            raise LinkFailure(f"refused the handshake: {error}", retryable=False) from None
        except (ValidationError, RuntimeError) as error:
            raise LinkFailure(f"gave an unusable handshake: {error}", retryable=False) from None
        self.modern = version in MODERN_PROTOCOL_VERSIONS
        self.mirrors_in_headers = self.modern and self.link.has_headers
        await self.link.settle(version, expect_questions=self._answers)

    async def close(self) -> None:
        await self.link.close()
        await asyncio.wait([self.running])

    async def request(self, request: Request, exchange: Exchange) -> Json:
        """Raises MCPError for the server's own refusal, and LinkFailure for no answer."""
        self._exchanges[exchange] = None
        token = CURRENT.set(exchange)
        try:
            if not self.modern:
                return await self._send(request, {}, exchange)
            if request.rounds is not None:
                return await self._send(request, request.rounds, exchange)
            return await questions.through_rounds(
                lambda answers: self._send(request, answers, exchange), exchange
            )
        finally:
            exchange.ended = True
            CURRENT.reset(token)
            del self._exchanges[exchange]

    async def follow_changes(self) -> None:
        """From 2026 on, a server announces changes only to those who ask."""
        offers = self.handshake.server_capabilities
        wanted = {
            f"{kind}ListChanged": True
            for kind in ("tools", "prompts", "resources")
            if getattr(getattr(offers, kind, None), "list_changed", False)
        }
        listen = Request("subscriptions/listen", {"notifications": wanted})
        pauses = iter(RELISTEN_PAUSES)
        with suppress(Exception):  # refused, or the sign-in has ended: calls will report it
            while self.modern and wanted:
                with suppress(LinkFailure):
                    await self._send(listen, {}, None)
                await asyncio.sleep(next(pauses, RELISTEN_PAUSES[-1]))

    async def _send(self, request: Request, more: Json, exchange: Exchange | None) -> Json:
        params = request.params
        if self.modern or "_meta" in params:
            params = {**params, **more, "_meta": self._meta(request, exchange)}
            if not params["_meta"]:
                del params["_meta"]
        headers = _mirrored(request) if self.mirrors_in_headers else None
        try:
            return await self._dispatcher.request(
                request.method, params, headers, request.on_progress
            )
        except ConnectionClosedError:
            if exchange:
                self.link.review(exchange)
            raise LinkFailure(self.link.farewell, stale=True) from None
        except MCPError as error:
            if isinstance(error.data, LinkFailure):
                raise error.data from None
            if error.code in _CUT_SHORT and _CUT_SHORT[error.code] in error.message.lower():
                raise LinkFailure(f"gave up on the request: {error.message}.") from None
            raise

    def _meta(self, request: Request, exchange: Exchange | None) -> Json:
        given = request.params.get("_meta") or {}
        meta = {key: value for key, value in given.items() if key not in _NOT_PASSED_ON}
        if self.modern:
            capabilities = request.capabilities
            if capabilities is None:
                capabilities = ANSWERING if exchange and exchange.on_question else {}
            meta[PROTOCOL_VERSION_META_KEY] = self.link.version
            meta[CLIENT_INFO_META_KEY] = self.handshake.client_info
            meta[CLIENT_CAPABILITIES_META_KEY] = capabilities
        return meta

    async def _answer(
        self, context: DispatchContext[Any], method: str, params: Mapping[str, Any] | None
    ) -> Json:
        if method == "ping":
            return {}
        exchange = getattr(context.message_metadata, "request_context", None)
        if exchange is None:
            # Nothing says which call is asking. All on one connection have the same caller.
            able = [each for each in reversed(self._exchanges) if each.on_question]
            exchange = min(able, key=lambda each: each.questions, default=None)
        return await questions.answer(method, dict(params or {}), exchange)

    def _hear(self, method: str, params: Mapping[str, Any] | None) -> bool:
        if not method.startswith(_PLUMBING):
            self._on_notification(method, dict(params or {}))
        return True


def _mirrored(request: Request) -> dict[str, str]:
    """From 2026 on, parts of a request are repeated in headers, for proxies to route by."""
    headers = {inbound.MCP_METHOD_HEADER: request.method}
    name = request.params.get(inbound.NAME_BEARING_METHODS.get(request.method, ""))
    if isinstance(name, str):
        headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
    if request.input_schema and not inbound.find_invalid_x_mcp_header(request.input_schema):
        places = inbound.x_mcp_header_map(request.input_schema)
        headers |= inbound.mcp_param_headers(places, request.params.get("arguments") or {})
    return headers
