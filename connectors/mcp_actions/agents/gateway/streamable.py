"""The Streamable HTTP transport for one token, in both eras.

The SDK's own validates and copies each result several times, and chooses between JSON and event
streams for all calls at once. The rules of the 2026-07-28 envelope are still the SDK's.
"""

import secrets
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Any

from mcp.server.runner import modern_error_data
from mcp.shared import inbound
from mcp.shared.dispatcher import as_request_id, coerce_request_id
from mcp.shared.jsonrpc_dispatcher import cancelled_request_id_from_params
from mcp.types import HEADER_MISMATCH, INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR, RequestId
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from mcp_actions.agents.gateway.conversation import Conversation
from mcp_actions.agents.gateway.exchange import Exchange, Replies
from mcp_actions.agents.gateway.gateway import Gateway
from mcp_actions.agents.gateway.guard import send_json
from mcp_actions.files import Json
from mcp_actions.upstream.wire import decode, encode

MOST_SESSIONS = 1000  # per token; past it, the one unused for longest ends
_SESSION = "mcp-session-id"
# From a handler these are ordinary failures. They mean 400 only for a malformed message.
_ORDINARY = (PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS)


class Request:
    """`only` is the server that its path names."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, only: str | None) -> None:
        self.scope = scope
        self.receive = receive
        self.send = send
        self.only = only
        self.headers = {
            key.decode("latin-1"): value.decode("latin-1") for key, value in scope["headers"]
        }
        accept = self.headers.get("accept", "*/*")
        self.streams = "text/event-stream" in accept or "*/*" in accept

    async def body(self) -> bytes | None:
        """None if the client left before sending all of it."""
        parts = []
        while (message := await self.receive())["type"] == "http.request":
            parts.append(message.get("body", b""))
            if not message.get("more_body"):
                return b"".join(parts)
        return None

    async def acknowledge(self, status: int) -> None:
        headers = [(b"content-length", b"0")]
        await self.send({"type": "http.response.start", "status": status, "headers": headers})
        await self.send({"type": "http.response.body"})


class _Rejected(Exception):
    def __init__(self, status: int, message: str, code: int = INVALID_REQUEST, data: Any = None):
        self.status = status
        self.error = {"code": code, "message": message} | ({} if data is None else {"data": data})


@dataclass
class _Session:
    """A handshake-era client."""

    conversation: Conversation
    replies: Replies = field(default_factory=dict)
    open: dict[RequestId | None, Exchange] = field(default_factory=dict)
    """By request id. The stream of announcements has none."""

    def close(self) -> None:
        self.conversation.close()
        for exchange in self.open.values():
            exchange.abort()


class Streamable:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self._sessions: dict[str, _Session] = {}
        self._stateless: dict[str | None, Conversation] = {}
        self._open: set[Exchange] = set()

    def abort_all(self) -> None:
        for exchange in self._open:
            exchange.abort()

    async def close(self) -> None:
        self.abort_all()
        await self.gateway.close()

    async def handle(self, request: Request) -> None:
        version = request.headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER)
        legacy = version is None or version in HANDSHAKE_PROTOCOL_VERSIONS
        method, message = request.scope["method"], {}
        try:
            if method == "POST":
                if (body := await request.body()) is None:
                    return
                message = _parse(request, body)
                await (self._post_legacy if legacy else self._post_modern)(request, message)
            elif method == "GET" and legacy:
                await self._stream_announcements(request)
            elif method == "DELETE" and legacy:
                self._session(request).close()
                del self._sessions[request.headers[_SESSION]]
                await request.acknowledge(200)
            else:
                raise _Rejected(405, f"{method} is not allowed here.")
        except _Rejected as rejected:
            answer = {"jsonrpc": "2.0", "id": message.get("id"), "error": rejected.error}
            allow = [(b"allow", b"GET, POST, DELETE" if legacy else b"POST")]
            await send_json(request.send, rejected.status, encode(answer), allow)

    async def _post_modern(self, request: Request, message: Json) -> None:
        if "method" not in message:
            raise _Rejected(400, "This protocol version takes only requests and notifications.")
        if "id" not in message:
            await request.acknowledge(202)
            return
        conversation = self._stateless.get(request.only)
        if conversation is None:
            await self.gateway.current_menu(request.only)  # it says which headers to compare
            conversation = self._stateless[request.only] = Conversation(self.gateway, request.only)
        route = self._classify(request, message)
        exchange = Exchange(request.receive, request.send, message["id"], streams=request.streams)
        work = conversation.answer_modern(exchange, message["method"], message["params"], route)
        outcome = await self._outcome(exchange, work)
        code = outcome["error"]["code"] if outcome and "error" in outcome else 0
        status = 200 if code in _ORDINARY else inbound.ERROR_CODE_HTTP_STATUS.get(code, 200)
        await exchange.finish(outcome, status)

    def _classify(self, request: Request, message: Json) -> inbound.InboundModernRoute:
        """A proxy may have judged the request by its headers, so they must match its body."""
        lines = Headers(scope=request.scope)
        if len(lines) > len(request.headers) and (
            twice := inbound.find_duplicated_routing_header(lines.items())
        ):
            raise _Rejected(400, f"The {twice} header appears more than once.", HEADER_MISMATCH)
        verdict = inbound.classify_inbound_request(message, headers=request.headers)
        if isinstance(verdict, inbound.InboundModernRoute):
            verdict = self._mirror_mismatch(request.only, message, lines) or verdict
        if isinstance(verdict, inbound.InboundLadderRejection):
            raise _Rejected(400, verdict.message, verdict.code, verdict.data)
        return verdict

    def _mirror_mismatch(
        self, only: str | None, message: Json, lines: Headers
    ) -> inbound.InboundLadderRejection | None:
        match message:
            case {"method": "tools/call", "params": {"name": str() as name} as params}:
                schema = self.gateway.menus[only].mirrored.get(name)
                if schema and isinstance(arguments := params.get("arguments") or {}, dict):
                    return inbound.validate_mcp_param_headers(schema, arguments, lines)
        return None

    async def _post_legacy(self, request: Request, message: Json) -> None:
        method, params = message.get("method"), message.get("params") or {}
        if method == "initialize" and "id" in message:
            await self._open_session(request, message["id"], params)
            return
        session = self._session(request)
        if method and "id" in message:
            exchange = Exchange(
                request.receive,
                request.send,
                message["id"],
                streams=request.streams,
                replies=session.replies,
                ends_with_socket=False,  # in this era, only `notifications/cancelled` cancels
            )
            work = session.conversation.answer_legacy(exchange, method, params)
            await self._serve_in(session, coerce_request_id(message["id"]), exchange, work)
            return
        if method is None:
            awaited = session.replies.get(coerce_request_id(message["id"]))
            if awaited and not awaited.done():
                awaited.set_result(message)
        elif method == "notifications/cancelled":
            cancelled = cancelled_request_id_from_params(params)
            if cancelled is not None and (found := session.open.get(coerce_request_id(cancelled))):
                found.abort()
        await request.acknowledge(202)

    async def _open_session(self, request: Request, request_id: RequestId, params: Json) -> None:
        conversation = Conversation(self.gateway, request.only)
        exchange = Exchange(request.receive, request.send, request_id, streams=False)
        work = conversation.answer_legacy(exchange, "initialize", params)
        outcome, headers = await self._outcome(exchange, work), []
        if outcome and "result" in outcome:
            if len(self._sessions) >= MOST_SESSIONS:
                self._sessions.pop(next(iter(self._sessions))).close()
            session_id = secrets.token_hex(16)
            self._sessions[session_id] = _Session(conversation)
            headers.append((_SESSION.encode(), session_id.encode()))
        await exchange.finish(outcome, 200, headers)

    async def _stream_announcements(self, request: Request) -> None:
        session = self._session(request)
        if not request.streams:
            raise _Rejected(406, "Accept text/event-stream to hear announcements.")
        if earlier := session.open.get(None):
            earlier.abort()  # a client that asks again has lost that one
        exchange = Exchange(request.receive, request.send, None, streams=True)
        await exchange.open_stream()
        await self._serve_in(session, None, exchange, session.conversation.announce(exchange))

    def _session(self, request: Request) -> _Session:
        session_id = request.headers.get(_SESSION)
        if session_id is None:
            raise _Rejected(400, "There is no Mcp-Session-Id header. Send `initialize` first.")
        session = self._sessions.get(session_id)
        if session is None or session.conversation.only != request.only:
            raise _Rejected(404, "There is no such session. Send `initialize` again.")
        self._sessions[session_id] = self._sessions.pop(session_id)  # the latest used goes last
        return session

    async def _serve_in(
        self, session: _Session, key: RequestId | None, exchange: Exchange, work: Awaitable[Json]
    ) -> None:
        session.open[key] = exchange
        try:
            outcome = await self._outcome(exchange, work)
        finally:
            if session.open.get(key) is exchange:
                del session.open[key]
        await exchange.finish(outcome)

    async def _outcome(self, exchange: Exchange, work: Awaitable[Json]) -> Json | None:
        """A `result` or an `error`, or None if the work was aborted."""
        self._open.add(exchange)
        try:
            with exchange:
                return {"result": await work}
        except Exception as error:
            return {"error": modern_error_data(error).model_dump(exclude_none=True)}
        finally:
            self._open.discard(exchange)
        return None


def _parse(request: Request, body: bytes) -> Json:
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        raise _Rejected(415, "Send the message as application/json.")
    try:
        message = decode(body)
    except ValueError as error:
        raise _Rejected(400, f"The body cannot be read as JSON: {error}.", PARSE_ERROR) from None
    if not (
        isinstance(message, dict)
        and message.get("jsonrpc") == "2.0"
        and isinstance(message.get("params"), dict | None)
        and as_request_id(message.get("id", 0)) is not None
        and (isinstance(message["method"], str) if "method" in message else "id" in message)
    ):
        raise _Rejected(400, "The body must be a single JSON-RPC message.")
    return message
