"""The web server: the dashboard and the REST API, and the MCP gateway ahead of them."""

import errno
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import ip_address

from starlette.types import Receive, Scope, Send

from mcp_actions.agents.gateway.guard import Guard
from mcp_actions.agents.listening import answering
from mcp_actions.errors import SetupError
from mcp_actions.operations.tokens import Verifier
from mcp_actions.web import app
from mcp_actions.web.browsers import Browsers
from mcp_actions.workspace import Workspace


@dataclass(frozen=True)
class Running:
    url: str
    link: str
    """Signs one browser in."""
    loopback: bool
    ended: Future[None]


@contextmanager
def serving(
    ws: Workspace,
    host: str,
    port: int,
    *,
    mcp_http: bool = False,
    search: bool = False,
    hosts: Sequence[str] = (),
) -> Iterator[Running]:
    """Serve until the block ends. `hosts` are further names that requests may use."""
    verifier, browsers = Verifier(ws), Browsers()
    served = dashboard = app.with_safety_headers(app.build(ws, verifier, browsers))
    gateway = None
    if mcp_http:
        from mcp_actions.agents.gateway.http import GatewayApp

        # No forms: whoever holds a token could answer its own, and so add a program and run it.
        gateway = mcp = GatewayApp(ws, verifier.caller, search=search, prompt=False)

        async def served(scope: Scope, receive: Receive, send: Send) -> None:
            await (mcp if mcp.handles(scope["path"]) else dashboard)(scope, receive, send)

    with _listen(host, port) as listener:
        address, port, *_ = listener.getsockname()
        bound = ip_address(address)
        shown = "localhost" if bound.is_unspecified else f"[{host}]" if ":" in host else host
        url = f"http://{shown}:{port}"
        with answering(Guard(served, [*hosts, *_names(host)]), listener, gateway) as ended:
            yield Running(url, f"{url}/login?code={browsers.code}", bound.is_loopback, ended)


def _names(host: str) -> list[str]:
    """The guard trusts an origin that it is told of on any port, so it is told of no address."""
    try:
        ip_address(host)
    except ValueError:
        return [] if host == "localhost" else [host]
    return []


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Choose another with --port.") from error
        raise SetupError(f"Cannot listen on {host}, port {port}: {error}.") from error
