"""One agent's connection, in whichever protocol era each of its requests comes."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

from mcp import MCPError
from mcp.shared.dispatcher import Outbound
from mcp.shared.inbound import InboundLadderRejection, InboundModernRoute, classify_inbound_request
from mcp.shared.subscriptions import ResourceUpdated, ServerEvent, event_to_notification
from mcp.types import (
    INVALID_PARAMS,
    LOG_LEVEL_META_KEY,
    PROTOCOL_VERSION_META_KEY,
    SERVER_INFO_META_KEY,
    SetLevelRequestParams,
    SubscriptionsListenRequestParams,
)
from mcp_types.methods import CACHEABLE_METHODS
from mcp_types.version import LATEST_HANDSHAKE_VERSION

from mcp_actions.agents.gateway import handshakes
from mcp_actions.agents.gateway.gateway import Gateway
from mcp_actions.agents.gateway.relay import Relay
from mcp_actions.agents.gateway.rounds import ModernTurn
from mcp_actions.agents.gateway.turn import Context, Turn
from mcp_actions.files import Json
from mcp_actions.upstream.wire import encode

_MAY_ASK = frozenset({"tools/call", "resources/read", "prompts/get"})
_MODERN_ONLY_FIELDS = ("resultType", "ttlMs", "cacheScope")


class Conversation:
    """`only` is the one server that it is about, or None for all."""

    def __init__(self, gateway: Gateway, only: str | None) -> None:
        self.gateway = gateway
        self.only = only
        self._relay = Relay(gateway, only)
        # The rest is what the handshake era remembers between requests.
        self._protocol: str | None = None
        self._capabilities: Json = {}
        self._log_level = "info"
        self._subscribed: set[str] = set()
        self._news: dict[ServerEvent, None] = {}
        self._has_news = asyncio.Event()
        self._stop_listening: Callable[[], None] | None = None

    async def answer(self, context: Context, method: str, params: Mapping[str, Any] | None) -> Json:
        """The dispatcher's `on_request`. A client may probe in one era and go on in the other."""
        params = dict(params or {})
        meta = params.get("_meta")
        if (
            method == "initialize"
            or not isinstance(meta, dict)
            or PROTOCOL_VERSION_META_KEY not in meta
        ):
            return await self.answer_legacy(context, method, params)
        route = classify_inbound_request({"method": method, "params": params})
        if isinstance(route, InboundLadderRejection):
            raise MCPError(route.code, route.message, route.data)
        return await self.answer_modern(context, method, params, route)

    async def answer_legacy(self, context: Context, method: str, params: Json) -> Json:
        if method == "initialize":
            return await self._initialize(context, params)
        if self._protocol is None and method != "ping":
            raise MCPError(INVALID_PARAMS, "Send `initialize` first.")
        turn = Turn(context, params, self._capabilities, self._log_level)
        if serve := Relay.METHODS.get(method):
            result = await serve(self._relay, turn)
            await turn.flush()
            return _for_legacy(result)
        if method in ("resources/subscribe", "resources/unsubscribe"):
            uri = params.get("uri")
            await self._relay.subscription(method, uri)
            change = (
                self._subscribed.add
                if method == "resources/subscribe"
                else self._subscribed.discard
            )
            change(str(uri))
            return {}
        if method == "logging/setLevel":
            self._log_level = SetLevelRequestParams.model_validate(params).level
            return {}
        return await self._by_the_sdk(context, method, params, self._protocol)

    async def answer_modern(
        self, context: Context, method: str, params: Json, route: InboundModernRoute
    ) -> Json:
        serve = Relay.METHODS.get(method)
        if serve is None:
            if method == "subscriptions/listen":
                await self._subscribe_upstream(params)
            return await self._by_the_sdk(context, method, params, route.protocol_version)
        if not isinstance(route.client_capabilities, dict):
            raise MCPError(INVALID_PARAMS, "The client's capabilities must be an object.")

        log_level = params["_meta"].get(LOG_LEVEL_META_KEY)
        turn = ModernTurn(context, params, route.client_capabilities, log_level)

        async def work() -> Json:
            result = await serve(self._relay, turn)
            await turn.flush()
            return result

        rounds = self.gateway.rounds
        if method in _MAY_ASK and rounds.is_repeat(turn):
            return _for_modern(method, await rounds.resume(turn))
        if method in _MAY_ASK and turn.takes_questions:
            return _for_modern(method, await rounds.start(turn, work()))
        return _for_modern(method, await work())

    async def announce(self, channel: Outbound) -> NoReturn:
        """Tell a handshake-era agent of changes, until cancelled."""
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            news, self._news = self._news, {}
            for event in news:
                wire = event_to_notification(event, {}).model_dump(by_alias=True)
                uri = wire["params"].get("uri")
                await channel.notify(wire["method"], {"uri": uri} if uri else None)

    def close(self) -> None:
        if self._stop_listening:
            self._stop_listening()

    async def _initialize(self, context: Context, params: Json) -> Json:
        result = await self._by_the_sdk(context, "initialize", params, None)
        self._protocol, self._capabilities = result["protocolVersion"], params["capabilities"]
        if self._stop_listening is None:
            self._stop_listening = self.gateway.news(self.only).subscribe(self._hear)
        return result

    def _hear(self, event: ServerEvent) -> None:
        if not isinstance(event, ResourceUpdated) or event.uri in self._subscribed:
            self._news[event] = None
            self._has_news.set()

    async def _subscribe_upstream(self, params: Json) -> None:
        wanted = SubscriptionsListenRequestParams.model_validate(params).notifications
        for uri in wanted.resource_subscriptions or ():
            with suppress(MCPError):  # a subscription that cannot be had just never fires
                await self._relay.subscription("resources/subscribe", uri)

    async def _by_the_sdk(
        self, context: Context, method: str, params: Json, protocol: str | None
    ) -> Json:
        menu = await self.gateway.current_menu(self.only)
        return await handshakes.answer(
            context,
            method,
            params,
            protocol=protocol or LATEST_HANDSHAKE_VERSION,
            instructions=menu.instructions,
            news=self.gateway.news(self.only),
        )


def _for_modern(method: str, result: Json) -> Json:
    """Add what the era requires of every result, where an older upstream did not."""
    if result.setdefault("resultType", "complete") == "complete" and method in CACHEABLE_METHODS:
        # Rules can change at any moment, and differ by caller.
        result["ttlMs"], result["cacheScope"] = 0, "private"
    if isinstance(meta := result.setdefault("_meta", {}), dict):
        meta[SERVER_INFO_META_KEY] = handshakes.IDENTITY
    return result


def _for_legacy(result: Json) -> Json:
    """Take out what only a newer upstream's era knows."""
    for field in _MODERN_ONLY_FIELDS:
        result.pop(field, None)
    meta = result.get("_meta")
    if isinstance(meta, dict) and meta.pop(SERVER_INFO_META_KEY, None) and not meta:
        del result["_meta"]
    if not isinstance(result.get("structuredContent"), dict | None):
        # An older client refuses the whole result over this, so it gets the value as text.
        text = encode(result.pop("structuredContent")).decode()
        result["content"] = result.get("content") or [{"type": "text", "text": text}]
    return result
