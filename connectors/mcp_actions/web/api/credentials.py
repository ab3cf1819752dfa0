"""Secrets, which can be written but never read, and sign-ins."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from mcp_actions.credentials.secrets import Secret, Use
from mcp_actions.operations import secrets, sign_in
from mcp_actions.registry.base import Text
from mcp_actions.web.access import Who, Ws, redirect_base
from mcp_actions.web.api.bodies import Strict

router = APIRouter(prefix="/api", tags=["Credentials"])


class NewSecret(Strict):
    """A limit that is left out stays as it was; an empty list lifts it."""

    value: str
    projects: list[Text] | None = None
    personas: list[Text] | None = None


class Redirected(Strict):
    url: Text


@router.get("/secrets")
def list_secrets(ws: Ws, caller: Who) -> list[Secret]:
    return secrets.list_secrets(ws, caller)


@router.put("/secrets/{name}")
def set_secret(ws: Ws, caller: Who, name: str, secret: NewSecret) -> Secret:
    return secrets.set_secret(ws, caller, name, **secret.model_dump())


@router.delete("/secrets/{name}", status_code=204)
def delete_secret(ws: Ws, caller: Who, name: str) -> None:
    secrets.remove(ws, caller, name)


@router.get("/secrets/{name}/uses")
def list_uses(
    ws: Ws, caller: Who, name: str, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> list[Use]:
    return secrets.uses(ws, caller, name, limit=limit)


@router.post("/servers/{name}/sign-in")
def start_sign_in(ws: Ws, caller: Who, name: str, request: Request) -> sign_in.Started:
    """Send a person to `link`. Their browser comes back to this server, unless `paste` is set."""
    return sign_in.start(ws, caller, name, redirect_base(request))


@router.post("/sign-in/finish")
def finish_sign_in(ws: Ws, caller: Who, redirected: Redirected) -> sign_in.SignedIn:
    """For a sign-in with `paste`: give the address at which the browser ended up."""
    return sign_in.finish(ws, caller, redirected.url)


@router.delete("/servers/{name}/sign-in")
def sign_out(ws: Ws, caller: Who, name: str) -> sign_in.SignedOut:
    return sign_in.logout(ws, caller, name)
