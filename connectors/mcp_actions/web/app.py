"""The dashboard and the REST API as one ASGI application."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcp_actions.errors import ActionError
from mcp_actions.operations.tokens import Verifier
from mcp_actions.web import api, failures, pages
from mcp_actions.web.access import Gate, refuse_forgery
from mcp_actions.web.browsers import Browsers
from mcp_actions.workspace import Workspace

SAFETY_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        b"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    # With `no-referrer`, browsers would send our own forms with `Origin: null`.
    (b"referrer-policy", b"same-origin"),
]


def build(ws: Workspace, verifier: Verifier, browsers: Browsers) -> FastAPI:
    app = FastAPI(
        title="mcp-actions",
        summary="Manage MCP servers and their rules, and call their tools.",
        version=version("prefect-mcp-actions"),
        docs_url=None,  # both viewers load their scripts from outside
        redoc_url=None,
        redirect_slashes=False,
        dependencies=[Depends(refuse_forgery)],
        generate_unique_id_function=lambda route: route.name,
        # Its spans and logs would hold addresses and bodies, and so codes and secrets.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.ws, app.state.verifier, app.state.browsers = ws, verifier, browsers
    app.state.changed_at = 0.0
    api.add_routes(app)
    app.include_router(pages.router(), include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("mcp_actions.web", "static")]))
    for kind in (ActionError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, failures.answer)
    app.add_middleware(Gate, verifier=verifier, browsers=browsers)
    return app


def with_safety_headers(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        caching = b"no-cache" if scope["path"].startswith("/static/") else b"no-store"

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                added = [*SAFETY_HEADERS, (b"cache-control", caching)]
                message["headers"] = [*message["headers"], *added]
            await send(message)

        await app(scope, receive, marked)

    return serve
