"""The one place where an error becomes an answer: JSON for programs, a page for people."""

import json
from dataclasses import dataclass
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from mcp_actions import errors, limits
from mcp_actions.credentials.masking import mask
from mcp_actions.credentials.shapes import hide_in_message
from mcp_actions.web import rendering
from mcp_actions.web.browsers import Note

FOR_PROGRAMS = ("/api/", "/metrics", "/healthz", "/openapi.json", "/mcp")

# An upstream's failure is 424 rather than 502 or 504, which proxies and HTTP clients take as
# leave to send the request again.
STATUS: dict[type, int] = {
    errors.Blocked: 403,
    errors.NotFound: 404,
    errors.NameInUse: 409,
    errors.InvalidArguments: 422,
    errors.InvalidSettings: 422,
    errors.StoreUnavailable: 503,
    errors.KeyUnavailable: 503,
    errors.ActionError: 424,
}

_LONGEST_MESSAGE = 20_000  # a server's can be megabytes, and looking for tokens takes 2 s for each

_CODES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    413: "too_large",
}


@dataclass(frozen=True)
class Problem:
    code: str
    """Stable: programs may rely on it."""
    message: str
    field: str | None = None
    """The dotted path of the setting that is to blame, if one is."""


@dataclass(frozen=True)
class Failure:
    error: Problem


def words(error: object) -> str:
    """An error's message, without any secret that a server or a person put in it."""
    text = mask(str(error))
    if len(text) > _LONGEST_MESSAGE:  # cut between words: half a token would not be recognised
        text = f"{text[:_LONGEST_MESSAGE].rpartition(' ')[0]} …"
    return hide_in_message(text)


def status_of(error: errors.ActionError) -> int:
    return next(STATUS[kind] for kind in type(error).__mro__ if kind in STATUS)


def previous_page(request: Request) -> str | None:
    """The page of ours that a request came from."""
    site = f"://{request.headers.get('host')}/"
    _, ours, rest = request.headers.get("referer", "").partition(site)
    return "/" + rest.lstrip("/\\") if ours else None


def answer(request: Request, error: Exception) -> Response:
    status, problem = _describe(error)
    headers = error.headers if isinstance(error, HTTPException) else None
    if request.scope["path"].startswith(FOR_PROGRAMS):
        body = json.dumps({"error": vars(problem)})  # orjson refuses half a surrogate pair
        return Response(body, status, headers, "application/json")
    browser, back = request.state.browser, previous_page(request)
    if browser and back and request.method == "POST" and isinstance(error, errors.ActionError):
        browser.notes.append(Note("bad", problem.message))
        return RedirectResponse(back, 303)
    template = "login.html" if status == 401 else "error.html"
    values = {"title": HTTPStatus(status).phrase.capitalize(), "message": problem.message}
    return rendering.page(template, values, status, headers)


def _describe(error: Exception) -> tuple[int, Problem]:
    if isinstance(error, errors.ActionError):
        field = getattr(error, "field", None)
        return status_of(error), Problem(error.code, words(error), words(field) if field else None)
    if isinstance(error, HTTPException) and isinstance(error.__cause__, RecursionError):
        message = f"The body is nested past the limit of {limits.MESSAGE_DEPTH} levels."
        return 400, Problem(_CODES[400], message)
    if isinstance(error, HTTPException):
        return error.status_code, Problem(_CODES[error.status_code], error.detail)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]  # its `input` may be a secret, and stays out
        if isinstance(first["input"], bytes):
            message = "Send the body as JSON, with `Content-Type: application/json`."
            return 422, Problem("invalid_request", message)
        place, *path = map(str, first["loc"])
        field = None if first["type"] == "json_invalid" else words(".".join(path)) or None
        message = words(f"{field or place}: {first['msg'].rstrip('.')}.")
        return 422, Problem("invalid_request", message, field)
    return 500, Problem("internal_error", "This is a fault in mcp-actions. Its log has details.")
