"""Signing a browser in to the dashboard, and out of it."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from mcp_actions.web import rendering
from mcp_actions.web.access import cookie_name, public_url
from mcp_actions.web.browsers import SIGNED_IN_FOR, Browser, Browsers, same_secret
from mcp_actions.web.pages.visit import Mistake

router = APIRouter()

_TOKEN_FORM_BYTES = 1_024  # anyone may post this one


@router.get("/login")
async def follow_link(request: Request, code: str = "") -> Response:
    browsers: Browsers = request.app.state.browsers
    if browsers.redeem(code):
        return _admit(request, Browser())
    browser = browsers.find(request.cookies.get(cookie_name(request), ""))
    if browser and same_secret(code, browsers.code):  # it may have prefetched the link
        return _enter(browser)
    return rendering.page("login.html", {"spent": bool(code)}, 401 if code else 200)


@router.post("/login", max_body_size=_TOKEN_FORM_BYTES)
async def present_token(request: Request) -> Response:
    token = str((await request.form()).get("token", "")).strip()
    caller = await request.app.state.verifier.caller(token)
    if caller and caller.admin:
        return _admit(request, Browser(token))
    mistake = Mistake("token", "That is not an admin token, or it has been revoked.")
    return rendering.page("login.html", {"mistake": mistake}, 401)


@router.post("/logout")
async def leave(request: Request) -> Response:
    request.app.state.browsers.forget(request.cookies.get(cookie_name(request), ""))
    response = RedirectResponse("/login", 303)
    response.delete_cookie(cookie_name(request))
    return response


def _enter(browser: Browser) -> Response:
    return RedirectResponse(f"/servers#csrf={browser.csrf}", 303)  # the script stores the token


def _admit(request: Request, browser: Browser) -> Response:
    response = _enter(browser)
    # Lax, because a sign-in comes back here from the service's own site.
    response.set_cookie(
        cookie_name(request),
        request.app.state.browsers.admit(browser),
        max_age=SIGNED_IN_FOR,
        httponly=True,
        samesite="lax",
        secure=public_url(request).scheme == "https",
    )
    return response
