"""Secrets. A value goes in, and no page shows it again."""

from typing import Any

from fastapi import APIRouter, Response

from mcp_actions.credentials.secrets import Secret
from mcp_actions.errors import InvalidSettings, NameInUse, NotFound
from mcp_actions.files import Json
from mcp_actions.operations import secrets
from mcp_actions.web.pages.visit import PAGE_SIZE, Visit, Visiting, beside

router = APIRouter(prefix="/secrets")


@router.get("")
def list_secrets(visit: Visiting) -> Response:
    return _list(visit)


@router.post("")
def add_secret(visit: Visiting) -> Response:
    name = visit.fields["name"]
    try:
        if _find(visit, name):
            raise NameInUse(f'There is already a secret "{name}". Open it to replace its value.')
        secrets.set_secret(visit.ws, visit.caller, name, visit.fields["value"], **_limits(visit))
    except (InvalidSettings, NameInUse) as error:
        return _list(visit, **beside(error, ["value"], "name"))
    return visit.go("/secrets", f"Stored. Refer to it as `${{secret:{name}}}`.")


@router.get("/{name}")
def show_secret(visit: Visiting, name: str) -> Response:
    secret = _find(visit, name)
    if secret is None:
        raise NotFound(f'There is no secret "{name}".')
    return _page(
        visit,
        "secret.html",
        secret=secret,
        servers=secrets.referring_servers(visit.ws, name),
        uses=secrets.uses(visit.ws, visit.caller, name, limit=PAGE_SIZE),
    )


@router.post("/{name}/value")
def replace_value(visit: Visiting, name: str) -> Response:
    secrets.set_secret(visit.ws, visit.caller, name, visit.fields["value"])
    return visit.go(f"/secrets/{name}", "Replaced. New connections use the new value.")


@router.post("/{name}/limits")
def set_limits(visit: Visiting, name: str) -> Response:
    secrets.set_limits(visit.ws, visit.caller, name, **_limits(visit))
    return visit.go(f"/secrets/{name}", "Saved the limits.")


@router.post("/{name}/remove")
def remove_secret(visit: Visiting, name: str) -> Response:
    if referring := secrets.remove(visit.ws, visit.caller, name):
        visit.tell("warn", f"These servers need it to connect: {', '.join(referring)}.")
    return visit.go("/secrets", f"Removed {name}.")


def _find(visit: Visit, name: str) -> Secret | None:
    return next((s for s in secrets.list_secrets(visit.ws, visit.caller) if s.name == name), None)


def _limits(visit: Visit) -> Json:
    return {key: visit.fields.every(key) for key in ("projects", "personas")}


def _list(visit: Visit, **values: Any) -> Response:
    page = visit.paged(secrets.list_secrets(visit.ws, visit.caller))
    return _page(visit, "secrets.html", page=page, **values)


def _page(visit: Visit, template: str, **values: Any) -> Response:
    return visit.page(template, "secrets", **visit.groups(), **values)
