"""What every HTTP request must pass first: its Host, its Origin and its size."""

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

import orjson
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcp_actions import limits

Refusal = tuple[int, str, str]
"""An HTTP status, a stable code and a message."""

_TOO_LARGE = (
    413,
    "too_large",
    f"The request is over the limit of {limits.MESSAGE_BYTES // limits.MIB} MiB.",
)


class Guard:
    """Keeps web pages of other sites out, on any bind address.

    A page can point a name of its own at this machine, but not an IP address or `localhost`.
    So those always pass, and other names only if they are in `hosts`.
    """

    def __init__(self, app: ASGIApp, hosts: Iterable[str] = ()) -> None:
        self._app = app
        self._hosts = frozenset(filter(None, (_host_name(f"//{host}") for host in hosts)))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers = dict(scope["headers"])
        refusal = _foreign(headers.get(b"host", b""), headers.get(b"origin"), self._hosts)
        if not refusal and int(headers.get(b"content-length", 0)) > limits.MESSAGE_BYTES:
            refusal = _TOO_LARGE
        if refusal:
            await refuse(send, *refusal)
        elif b"transfer-encoding" in headers:
            await self._serve_unsized(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _serve_unsized(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Count the body as the app reads it. Past the limit, the app sees the client leave."""
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            return {"type": "http.disconnect"} if size > limits.MESSAGE_BYTES else message

        async def unless_too_large(message: Message) -> None:
            if size <= limits.MESSAGE_BYTES:
                await send(message)

        try:
            await self._app(scope, counted, unless_too_large)
        except Exception:
            if size <= limits.MESSAGE_BYTES:
                raise
        if size > limits.MESSAGE_BYTES:
            await refuse(send, *_TOO_LARGE)


async def refuse(
    send: Send, status: int, code: str, message: str, headers: Iterable[tuple[bytes, bytes]] = ()
) -> None:
    await send_json(
        send, status, orjson.dumps({"error": {"code": code, "message": message}}), headers
    )


async def send_json(
    send: Send, status: int, body: bytes, headers: Iterable[tuple[bytes, bytes]] = ()
) -> None:
    described = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": [*described, *headers]})
    await send({"type": "http.response.body", "body": body})


@lru_cache(maxsize=256)
def _foreign(host: bytes, origin: bytes | None, hosts: frozenset[str]) -> Refusal | None:
    address = host.decode("latin-1").lower()
    name = _host_name(f"//{address}")
    if name != "localhost" and name not in hosts and not _is_ip_address(name):
        return 421, "unknown_host", "This server does not answer to that host name."
    if origin is not None:
        site = origin.decode("latin-1").lower()
        if (
            site not in (f"http://{address}", f"https://{address}")
            and _host_name(site) not in hosts
        ):
            return 403, "foreign_origin", "Requests from other sites are refused."
    return None


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_ip_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
