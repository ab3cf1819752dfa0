"""Servers: their settings, and connecting to them."""

from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, Optional

from fastapi import APIRouter, Body, Query
from pydantic import BaseModel, ConfigDict, Field, create_model

from mcp_actions.errors import InvalidSettings
from mcp_actions.files import Json
from mcp_actions.operations import catalog, servers, tools
from mcp_actions.registry.server import Server
from mcp_actions.web.access import Who, Ws
from mcp_actions.web.api.bodies import described_by

router = APIRouter(prefix="/api", tags=["Servers"])


@dataclass(frozen=True)
class Status:
    availability: str
    sign_in: str
    sign_in_text: str
    module: str
    tools: int | None


class ServerAnswer(BaseModel):
    """Every setting of the server, with stars for tokens. It can be sent back as it is."""

    model_config = ConfigDict(extra="allow")

    name: str
    enabled: bool
    command: str | None
    args: list[str]
    env: dict[str, str]
    url: str | None
    status: Status
    warnings: list[str]
    """What to do about each raw token in this request."""


_optional: dict[str, Any] = {
    name: (Optional[field.annotation], Field(None, description=field.description))  # noqa: UP045
    for name, field in Server.model_fields.items()
}
_Changes = create_model("ServerChanges", __doc__="Any settings; null removes one.", **_optional)

New = Annotated[Json, described_by(Server), Body()]
Changes = Annotated[Json, described_by(_Changes), Body()]


@router.get("/config/mcps")
def list_servers(ws: Ws, caller: Who) -> list[ServerAnswer]:
    return [_answer(view) for view in servers.list_servers(ws, caller)]


@router.post("/config/mcps", status_code=201)
def create_server(ws: Ws, caller: Who, settings: New) -> ServerAnswer:
    """Save a server. Nothing runs or connects until it is tested, synced or called."""
    name = settings.get("name")
    if not isinstance(name, str):
        raise InvalidSettings("name is missing, or is not text.", field="name")
    return _saved(servers.add(ws, caller, name, _settings(settings)))


@router.get("/config/mcps/{name}")
def read_server(ws: Ws, caller: Who, name: str) -> ServerAnswer:
    return _answer(servers.show(ws, caller, name))


@router.put("/config/mcps/{name}")
def update_server(ws: Ws, caller: Who, name: str, changes: Changes) -> ServerAnswer:
    """Replace each given setting whole. The others stay, so a short body never drops a rule."""
    return _saved(servers.edit(ws, caller, name, _settings(changes), merge=False))


@router.patch("/config/mcps/{name}")
def patch_server(ws: Ws, caller: Who, name: str, changes: Changes) -> ServerAnswer:
    """A JSON merge patch: tables such as `env` and `tools` are changed key by key."""
    return _saved(servers.edit(ws, caller, name, _settings(changes)))


@router.delete("/config/mcps/{name}", status_code=204)
def delete_server(ws: Ws, caller: Who, name: str) -> None:
    """Remove the server, its actions and its sign-in."""
    servers.remove(ws, caller, name)


@router.post("/servers/{name}/test")
def test_server(ws: Ws, caller: Who, name: str) -> tools.Inspection:
    """Connect now, and list its tools, resources and prompts. The catalog stays as it is."""
    return tools.inspect(ws, caller, name)


@dataclass(frozen=True)
class SyncAnswer:
    ok: bool
    """False if a server failed, or if a check found a breaking change."""
    servers: list[catalog.Synced]


@router.post("/sync")
def sync(
    ws: Ws, caller: Who, server: Annotated[list[str] | None, Query()] = None, check: bool = False
) -> SyncAnswer:
    """Pin what the named servers, or all, list now, and regenerate. `check` writes nothing."""
    results = catalog.sync(ws, caller, server or (), check)
    return SyncAnswer(not any(r.error or (check and r.breaking) for r in results), results)


def _settings(body: Json) -> Json:
    """Without what an answer adds, so that one can be sent back."""
    return {key: value for key, value in body.items() if key not in ("status", "warnings")}


def _saved(saved: servers.Saved) -> ServerAnswer:
    return _answer(saved.server, *(pasted.warning for pasted in saved.pasted))


def _answer(view: servers.ServerView, *warnings: str) -> ServerAnswer:
    status = Status(*(getattr(view, field.name) for field in fields(Status)))
    given = {"name": view.name, "status": status, "warnings": list(warnings)}
    return ServerAnswer.model_validate(_defaults() | view.settings | given)


@cache
def _defaults() -> Json:
    return Server.model_construct(name="").model_dump(mode="json")
