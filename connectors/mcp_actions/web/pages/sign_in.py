"""Signing in to a server. The button opens a tab, which goes to the service and comes back."""

from dataclasses import replace

from fastapi import APIRouter, Request, Response

from mcp_actions.caller import Caller
from mcp_actions.errors import ActionError
from mcp_actions.operations import catalog, sign_in
from mcp_actions.web import failures, rendering
from mcp_actions.web.access import AT_THE_DASHBOARD, Ws, public_url, redirect_base
from mcp_actions.web.pages.visit import Visiting
from mcp_actions.workspace import Workspace

router = APIRouter()
returning = APIRouter()


@router.post("/servers/{name}/sign-in")
def start(visit: Visiting, name: str) -> Response:
    started = sign_in.start(visit.ws, visit.caller, name, redirect_base(visit.request))
    if started.link is None:
        return _signed_in(visit.ws, visit.caller, name, "Signed in with the machine account")
    # Not a redirect: the content security policy lets a form end up only on this site.
    return rendering.page("sign_in.html", {"started": started})


@router.post("/servers/{name}/sign-out")
def sign_out(visit: Visiting, name: str) -> Response:
    return visit.go_back("/servers", sign_in.logout(visit.ws, visit.caller, name).text)


@router.post("/oauth/pasted")
def finish_pasted(visit: Visiting) -> Response:
    return _finish(visit.ws, visit.caller, visit.fields["url"])


@returning.get("/oauth/{issuer}/callback")
def come_back(ws: Ws, request: Request) -> Response:
    """Its credential is `state`, which only an admin can have started."""
    return _finish(ws, AT_THE_DASHBOARD, str(public_url(request)))


def _finish(ws: Workspace, caller: Caller, url: str) -> Response:
    try:
        done = sign_in.finish(ws, caller, url)
    except ActionError as error:
        values = {"title": "Sign-in failed", "message": failures.words(error)}
        return rendering.page("error.html", values, 400)
    return _signed_in(ws, caller, done.server, done.text, done.warning)


def _signed_in(
    ws: Workspace, caller: Caller, name: str, text: str, warning: str | None = None
) -> Response:
    # A refresh, so that signing in again never accepts changes that were being held.
    [synced] = catalog.refresh(ws, caller, [name])
    error = synced.error and failures.words(synced.error)
    values = {"title": text, "warning": warning, "synced": replace(synced, error=error)}
    return rendering.page("signed_in.html", values)
