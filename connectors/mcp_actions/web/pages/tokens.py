"""API tokens."""

from typing import Any

from fastapi import APIRouter, Response

from mcp_actions.errors import InvalidSettings, NameInUse
from mcp_actions.operations import tokens
from mcp_actions.web.forms.agent import agent_of
from mcp_actions.web.pages.visit import Visit, Visiting, beside
from mcp_actions.web.rendering import link

router = APIRouter(prefix="/tokens")


@router.get("")
def list_tokens(visit: Visiting) -> Response:
    return _page(visit, created=visit.browser.take(visit.fields["created"]))


@router.post("")
def create_token(visit: Visiting) -> Response:
    name = visit.fields["name"]
    try:
        grant = tokens.Grant(admin=bool(visit.fields["admin"]), **agent_of(visit.fields, "http"))
        value = tokens.create(visit.ws, visit.caller, name, grant)
    except (InvalidSettings, NameInUse) as error:
        return _page(visit, **beside(error, ["name"], "name"))
    return visit.go(link("/tokens", created=visit.browser.keep({"name": name, "value": value})))


@router.post("/{name}/revoke")
def revoke_token(visit: Visiting, name: str) -> Response:
    tokens.revoke(visit.ws, visit.caller, name)
    return visit.go("/tokens", f"Revoked {name}.")


def _page(visit: Visit, **values: Any) -> Response:
    page = visit.paged(tokens.list_tokens(visit.ws, visit.caller))
    return visit.page("tokens.html", "tokens", page=page, **visit.groups(), **values)
