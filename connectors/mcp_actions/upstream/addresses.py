"""Where a request goes: a URL as written, redirects, and the proxy."""

from contextlib import suppress

import httpx2
from aiohttp import ClientResponse
from httpx2._utils import URLPattern, get_environment_proxies
from yarl import URL

from mcp_actions.upstream.exchange import LinkFailure

REDIRECTS = frozenset({301, 302, 303, 307, 308})


def address(text: str) -> URL:
    """Escapes what must be. yarl alone would also undo escapes, which breaks a signed URL."""
    try:
        return URL(str(httpx2.URL(text)), encoded=True)
    except httpx2.InvalidURL as error:
        raise ValueError from error


def origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port


def named_by(response: ClientResponse, text: str) -> URL:
    """An address that a server gave, without any user and password. Raises ValueError."""
    return response.url.join(address(text)).with_user(None)


def redirect_target(response: ClientResponse) -> URL | None:
    if response.status in REDIRECTS:
        with suppress(KeyError, ValueError):
            return named_by(response, response.headers["location"])
    return None


def stays_within(url: URL, target: URL) -> bool:
    upgrade = url.scheme == "http" and url.port == 80 and origin(target) == ("https", url.host, 443)
    return upgrade or origin(target) == origin(url)


def proxy_for(url: URL) -> URL | None:
    """By the rules that a sign-in follows. Those of urllib miss networks and `*.` in NO_PROXY."""
    proxies = {URLPattern(pattern): proxy for pattern, proxy in get_environment_proxies().items()}
    matching = [pattern for pattern in proxies if pattern.matches(httpx2.URL(str(url)))]
    if not (matching and (proxy := proxies[min(matching)])):
        return None
    found = URL(proxy)
    if found.scheme not in ("http", "https"):
        raise LinkFailure(
            f"cannot be reached through a {found.scheme} proxy. "
            f"Name an HTTP proxy in {url.scheme.upper()}_PROXY, or add {url.host} to NO_PROXY.",
            retryable=False,
        )
    # aiohttp sends it as Latin-1, and proxies expect UTF-8.
    return found.with_password(found.password and found.password.encode().decode("latin-1"))
