"""The person's side of a sign-in at a terminal: their browser, or what they paste from it."""

import asyncio
import os
import socket
import sys
import threading
import webbrowser
from concurrent.futures import Future
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from mcp.client.oauth import PendingAuthorization

from mcp_actions.credentials import masking
from mcp_actions.credentials.oauth import settings
from mcp_actions.errors import SetupError
from mcp_actions.registry.oauth import OAuth


class NoBrowser(SetupError):
    """The browser did not start, so the link has to be carried to one by hand."""


def local_redirect(oauth: OAuth) -> str | None:
    """Where a browser on this machine can come back to us, if there is such a browser and place."""
    if not _has_browser():
        return None
    fixed = settings.fixed_redirect(oauth)
    if fixed is None:
        return settings.loopback_redirect(settings.PORT if _is_free(settings.PORT) else 0)
    return fixed if _can_listen_at(fixed) else None


async def visit(url: str) -> None:
    started: Future[bool] = Future()
    started.set_running_or_notify_cancel()

    def start() -> None:
        try:
            started.set_result(webbrowser.open(url))
        except (webbrowser.Error, ValueError):  # it cannot make sense of BROWSER
            started.set_result(False)

    # Some browsers do not return until they are closed, and must not keep us from exiting.
    threading.Thread(target=start, daemon=True).start()
    while not started.done():  # noqa: ASYNC110 - the thread may outlive this loop
        await asyncio.sleep(0.1)
    if not started.result():
        raise NoBrowser("The browser did not start.")


def redirected_url(pasted: str, pending: PendingAuthorization) -> str:
    """The address that the browser was sent to, from that address, its query or the bare code."""
    text = "".join(pasted.split()).strip("'\"<>")  # terminals wrap lines, chats add brackets
    query = text.partition("#")[0].partition("?")[2] or text
    params = dict(parse_qsl(query))
    masking.remember(params.get("code") or unquote(text))
    if "?" in text or "://" in text:
        return text if "://" in text.partition("?")[0] else f"http://{text}"
    # With no `state` to check, it is PKCE that ties the code to this sign-in.
    assumed = {"state": pending.state, "iss": pending.discovery.authorization_server.issuer}
    given = params if "code" in params or "error" in params else {"code": unquote(text)}
    return f"{pending.redirect_uri.partition('?')[0]}?{urlencode(assumed | given)}"


def _has_browser() -> bool:
    if os.environ.get("BROWSER"):
        return True
    if sys.platform in ("darwin", "win32"):
        return "SSH_CONNECTION" not in os.environ
    # Without a display, `webbrowser` would take over the terminal with lynx.
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _can_listen_at(redirect: str) -> bool:
    try:
        parts = urlsplit(redirect)
        local = parts.hostname in ("127.0.0.1", "::1", "localhost")
        return parts.scheme == "http" and local and parts.port is not None
    except ValueError:
        return False


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
