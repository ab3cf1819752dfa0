"""Signing in to a server and out of it, from a terminal or from the dashboard."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from mcp_actions.caller import Caller
from mcp_actions.credentials.oauth import errand
from mcp_actions.credentials.oauth.sign_ins import has_own_credential
from mcp_actions.errors import InvalidSettings, MissingReference, SignInRequired
from mcp_actions.workspace import Workspace

if TYPE_CHECKING:
    from mcp_actions.credentials.oauth.grant import Grant

BROWSER_WAIT = 600.0  # seconds for a person to find their password and second factor


@dataclass(frozen=True, slots=True)
class Started:
    server: str
    link: str | None
    """Where to send the person. `None` for a machine account, which is now signed in."""
    paste: bool = False
    """The browser will land on the server's fixed redirect address: ask the person for it."""


@dataclass(frozen=True, slots=True)
class SignedIn:
    server: str
    account: str | None
    text: str
    warning: str | None = None


@dataclass(frozen=True, slots=True)
class SignedOut:
    server: str
    was_signed_in: bool
    revoked: bool
    text: str


def login(
    ws: Workspace,
    caller: Caller,
    name: str,
    *,
    ask: Callable[[str], str],
    on_browser: Callable[[str], None] | None = None,
) -> SignedIn:
    """Sign in and wait until that is done. A failure leaves an earlier sign-in as it was.

    With `on_browser`, this machine's browser is opened if it has one, and `on_browser` is told
    the link. Otherwise `ask` gets the link, and returns the redirected URL or the bare code.
    """
    from mcp_actions.credentials.oauth import browser

    grant = _grant(ws, caller, name)
    if grant.oauth.unattended:
        errand.run(grant.sign_in_unattended)
        return _signed_in(ws, name, grant)

    if on_browser and (redirect := browser.local_redirect(grant.oauth)):

        async def visit(link: str, local: str) -> None:
            on_browser(link)
            await browser.visit(local)  # the link itself would show in the list of processes

        with suppress(browser.NoBrowser):
            errand.run(lambda: grant.sign_in_by_browser(redirect, visit, BROWSER_WAIT))
            return _signed_in(ws, name, grant)

    pending = errand.run(lambda: grant.start(None))
    pasted = ask(pending.url)
    if not pasted.strip():
        raise SignInRequired(
            f"Nothing was pasted, so nothing changed. Run `mcp-actions login {name}` again.",
            server=name,
        )
    errand.run(lambda: grant.finish(browser.redirected_url(pasted, pending)))
    return _signed_in(ws, name, grant)


def start(ws: Workspace, caller: Caller, name: str, redirect_base: str) -> Started:
    """Begin a sign-in whose browser comes back to `<redirect_base>/<issuer hash>/callback`."""
    from mcp_actions.credentials.oauth import settings

    grant = _grant(ws, caller, name)
    if grant.oauth.unattended:
        errand.run(grant.sign_in_unattended)
        return Started(name, None)
    base = redirect_base.rstrip("/")
    redirect = settings.fixed_redirect(grant.oauth) or base + settings.CALLBACK_PATH
    pending = errand.run(lambda: grant.start(redirect))
    return Started(name, pending.url, paste=not pending.redirect_uri.startswith(f"{base}/"))


def finish(ws: Workspace, caller: Caller, redirected_url: str) -> SignedIn:
    """Complete the sign-in that this URL's `state` belongs to. Doing so twice changes nothing."""
    caller.require_admin()
    url = redirected_url.strip()
    query = url.partition("#")[0].partition("?")[2]
    name = ws.sign_ins.started_for(dict(parse_qsl(query)).get("state", ""))
    if name is None:
        raise SignInRequired("This sign-in is unknown or has expired. Start it again.")
    grant = _grant(ws, caller, name)
    errand.run(lambda: grant.finish(url))
    return _signed_in(ws, name, grant)


def logout(ws: Workspace, caller: Caller, name: str) -> SignedOut:
    """Ask the provider to revoke the grant, and forget it whatever the provider says."""
    caller.require_admin()
    server = ws.registry.server(name)
    revoked: list[bool] = []
    if ws.sign_ins.known(server):
        try:
            filled = ws.references.fill(server, caller)
        except MissingReference:  # the grant knows its own address, if not the client's secret
            filled = server.model_copy(update={"oauth": None})
        revoked = errand.run(ws.sign_ins.grant(server, filled).sign_out)
    if not revoked:
        return SignedOut(name, False, False, f"{name}: not signed in.")
    if all(revoked):
        return SignedOut(name, True, True, f"{name}: signed out. The service revoked the grant.")
    text = (
        f"{name}: signed out here, but the service did not confirm revoking the grant. "
        "You can remove mcp-actions from the connected apps of your account there."
    )
    return SignedOut(name, True, False, text)


def _grant(ws: Workspace, caller: Caller, name: str) -> Grant:
    caller.require_admin()
    server = ws.registry.server(name)
    if server.url is None:
        raise InvalidSettings(
            f"{name} runs as a program, and only a server with a URL has a sign-in. "
            "Give it its token with `mcp-actions secret set` and --env.",
            server=name,
        )
    filled = ws.references.fill(server, caller)
    if has_own_credential(filled):
        raise InvalidSettings(
            f"{name} has an Authorization header or a password in its URL, which is sent in place "
            f"of a sign-in. Remove it, or run `mcp-actions edit {name} --oauth`.",
            server=name,
        )
    return ws.sign_ins.grant(server, filled)


def _signed_in(ws: Workspace, name: str, grant: Grant) -> SignedIn:
    state = ws.sign_ins.state(ws.registry.server(name))
    warning = (
        "The service gave no refresh token, so this sign-in will run out. Some give one only for "
        "the scope offline_access, or for an entry in `oauth.authorization_params`."
    )
    return SignedIn(name, state.account, state.text, warning if grant.will_run_out else None)
