"""Who is asking. Every path needs a credential unless it is named here."""

import re
import time
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Request
from starlette.datastructures import URL
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from mcp_actions.caller import PERSON, Caller
from mcp_actions.errors import ActionError
from mcp_actions.operations.tokens import Verifier
from mcp_actions.web import failures
from mcp_actions.web.browsers import Browser, Browsers, same_secret
from mcp_actions.workspace import Workspace

PUBLIC = re.compile(r"/healthz|/login|/oauth/\w+/callback|/static/[\w.]+")

AT_THE_DASHBOARD = replace(PERSON, name="dashboard")


class Gate:
    """Finds the caller before anything reads the body, and turns away requests without one."""

    def __init__(self, app: ASGIApp, verifier: Verifier, browsers: Browsers) -> None:
        self._app = app
        self._verifier = verifier
        self._browsers = browsers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        app = self._app
        request.state.caller = request.state.browser = None
        if not PUBLIC.fullmatch(scope["path"]):
            try:
                request.state.caller = await self._identify(request)
            except (ActionError, HTTPException) as error:
                app = failures.answer(request, error)
        if request.method not in ("GET", "HEAD"):
            request.app.state.changed_at = time.time()  # outdates the Doctor's report
        await app(scope, receive, send)

    async def _identify(self, request: Request) -> Caller:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if caller := await self._bearer(token.strip()):
                return caller
        elif browser := self._browsers.find(request.cookies.get(cookie_name(request), "")):
            caller = await self._bearer(browser.token) if browser.token else AT_THE_DASHBOARD
            if caller:
                request.state.browser = browser
                return caller
        raise HTTPException(
            401,
            "Send `Authorization: Bearer TOKEN`, with a token from `mcp-actions token create`.",
            {"WWW-Authenticate": "Bearer"},
        )

    async def _bearer(self, token: str) -> Caller | None:
        caller = await self._verifier.caller(token)
        # An admin writes the agents' rules, so here it answers to those of people and flows.
        return replace(caller, kind="person") if caller and caller.admin else caller


def cookie_name(request: Request) -> str:
    # Cookies ignore the port, and two dashboards on one machine must not sign each other out.
    return f"mcp_actions_{request.scope['server'][1]}"


def redirect_base(request: Request) -> str:
    """Where a service sends a browser back to after a sign-in."""
    return str(public_url(request).replace(path="/oauth", query=""))


def public_url(request: Request) -> URL:
    """The address as the browser knows it, also behind a TLS proxy."""
    secure = request.headers.get("x-forwarded-proto") == "https"
    return request.url.replace(scheme="https") if secure else request.url


async def refuse_forgery(request: Request) -> None:
    """A browser sends its cookie by itself, so a change must also hold its CSRF token."""
    browser: Browser | None = request.state.browser
    if browser is None or request.method in ("GET", "HEAD"):
        return
    given = request.headers.get("x-csrf-token") or (await request.form()).get("csrf")
    if not same_secret(str(given), browser.csrf):
        raise HTTPException(403, "The CSRF token is missing. Allow scripts, or sign in at /login.")


async def _workspace(request: Request) -> Workspace:
    ws: Workspace = request.app.state.ws
    return ws


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def require_admin(request: Request) -> None:
    (await _caller(request)).require_admin()


Ws = Annotated[Workspace, Depends(_workspace)]
Who = Annotated[Caller, Depends(_caller)]
