"""The HTTP client of one connection. It keeps track of whether a request may have been acted on.

It is aiohttp, where the SDK has httpx2, because a request then costs a third of the processor time.
"""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from http.cookies import Morsel
from typing import Any

import aiohttp
from aiohttp import ClientHandlerType, ClientMiddlewareType, ClientRequest, ClientResponse
from aiohttp.abc import AbstractStreamWriter
from aiohttp.connector import Connection
from yarl import URL

from mcp_actions import limits
from mcp_actions.credentials.certificates import trusted
from mcp_actions.registry.server import Server
from mcp_actions.upstream.addresses import address, proxy_for, redirect_target, stays_within
from mcp_actions.upstream.exchange import Exchange, LinkFailure

CONNECT_WAIT = 10.0
# A request that crosses the server's closing of an idle socket has an unknown outcome. Common
# servers wait 2 s or more, so we stop using the socket first.
KEEP_ALIVE = 1.5
UNSENT_WAIT = 30.0  # a server may accept a request first and read it afterwards
MOST_REDIRECTS = 20
HEADER_BYTES = 64 * 1024  # a challenge or a cookie can outgrow aiohttp's 8 kB

TURNED_AWAY = frozenset(
    {301, 307, 308, *range(400, 409), 410, 411, 413, 414, 415, 421, 425, 426, 428, 429, 431, 451}
)
"""Statuses that prove a request was not acted on. Proxies give any 5xx after passing one on."""


class Client:
    def __init__(self, filled: Server, auth: ClientMiddlewareType | None) -> None:
        """Blocks while it loads certificates."""
        self._headers = {"user-agent": "mcp-actions"}
        self._headers |= {name.lower(): text.strip() for name, text in filled.headers.items()}
        with _explained(URL()):
            url = address(filled.url or "")
            if url.user or url.password:
                basic = aiohttp.encode_basic_auth(url.user or "", url.password or "")
                self._headers["authorization"] = basic
            self.url = url.with_user(None)
            self._proxy = proxy_for(self.url)
        self._middlewares = (auth, _note_refusal) if auth else (_note_refusal,)
        self._certificates = trusted() if self.url.scheme == "https" else None

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made on the loop. It gets no headers, because it would show them to a proxy too."""
        return aiohttp.ClientSession(
            connector=_Connector(
                ssl=self._certificates or True, limit=0, keepalive_timeout=KEEP_ALIVE
            ),
            cookie_jar=_Jar(unsafe=True),  # load balancers set cookies for bare addresses too
            middlewares=self._middlewares,
            proxy=self._proxy,  # `trust_env` would also send the passwords in ~/.netrc
            timeout=aiohttp.ClientTimeout(connect=CONNECT_WAIT),
            read_bufsize=limits.MIB,
            max_field_size=HEADER_BYTES,
        )

    async def request(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | None,
        exchange: Exchange | None,
    ) -> ClientResponse:
        """Follows redirects only within the origin, so that credentials never leave it."""
        data = None if body is None else _Body(body, exchange)
        headers = self._headers | {name.lower(): text for name, text in headers.items()}
        for _ in range(MOST_REDIRECTS):
            with _explained(url):
                response = await self._session.request(
                    method, url, headers=headers, data=data, allow_redirects=False
                )
            target = redirect_target(response)
            keeps_method = method == "GET" or response.status in (307, 308)
            if not (target and keeps_method and stays_within(url, target)):
                return response
            response.release()
            url = target
        raise LinkFailure(f"redirected more than {MOST_REDIRECTS} times.", retryable=False)

    async def close(self) -> None:
        await self._session.close()


class _Connector(aiohttp.TCPConnector):
    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        """Skips a socket on which an answer came unasked: it would pass for ours."""
        while len((connection := await super().connect(*args, **kwargs)).protocol or ()):
            connection.close()
        connection.add_callback(partial(_drop_unsent, connection))
        return connection


def _drop_unsent(connection: Connection) -> None:
    """Merely closed, a socket would stay open until a server that does not read had it all."""
    if (transport := connection.transport) and transport.get_write_buffer_size():
        transport.close()
        asyncio.get_running_loop().call_later(UNSENT_WAIT, transport.abort)


class _Jar(aiohttp.CookieJar):
    def _build_morsel(self, cookie: Morsel[str]) -> Morsel[str]:
        """As it came. aiohttp either adds quotes or takes them away."""
        return cookie


class _Body(aiohttp.Payload):
    """Written anew for each try of a request, such as after a redirect or with a fresh token."""

    _autoclose = True

    def __init__(self, value: bytes, exchange: Exchange | None) -> None:
        super().__init__(value, content_type="application/json")
        self._size = len(value)
        self.exchange = exchange

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self._value, encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        if self.exchange:
            if self.exchange.ended:  # its caller has been told that it never left
                raise LinkFailure("was not sent an abandoned request.")
            self.exchange.may_have_run = True
        await writer.write(self._value)


async def _note_refusal(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
    response = await send(request)
    body = request.body
    if response.status in TURNED_AWAY and isinstance(body, _Body) and body.exchange:
        body.exchange.may_have_run = False
    return response


@contextmanager
def _explained(url: URL) -> Iterator[None]:
    """Nothing is chained: aiohttp's errors quote URLs and headers, which may be secret."""
    try:
        yield
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        cause = str(error.__cause__ or "").rstrip(".") or "no reply"
        place = f"{url.host_subcomponent}:{url.port}"
        if isinstance(error, aiohttp.ClientProxyConnectionError):
            place = f"its proxy {error.host}:{error.port}"
        raise LinkFailure(f"cannot be reached at {place}: {cause}.") from None
    except aiohttp.ClientHttpProxyError as error:
        raise LinkFailure(f"cannot be reached: the proxy answered HTTP {error.status}.") from None
    except (ValueError, aiohttp.NonHttpUrlClientError):
        problem = "has a `url`, a header or a proxy that is not valid."
        raise LinkFailure(problem, retryable=False) from None
