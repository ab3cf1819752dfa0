"""What needs a person, and the answers."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from mcp_actions.operations import inbox
from mcp_actions.web.access import Who, Ws
from mcp_actions.web.api.bodies import exact_json

router = APIRouter(prefix="/api/inbox", tags=["Inbox"])


@router.get("", response_model=list[inbox.InboxItem])
def list_inbox(
    ws: Ws, caller: Who, limit: Annotated[int, Query(ge=1, le=10_000)] = 100
) -> Response:
    """Oldest first."""
    return exact_json(inbox.list_items(ws, caller, limit=limit))


@router.post("/{id}/approve", response_model=inbox.InboxItem)
def approve(ws: Ws, caller: Who, id: str) -> Response:
    return exact_json(inbox.approve(ws, caller, id))


@router.post("/{id}/deny", response_model=inbox.InboxItem)
def deny(ws: Ws, caller: Who, id: str) -> Response:
    return exact_json(inbox.deny(ws, caller, id))


@router.post("/{id}/resolve", response_model=inbox.InboxItem)
def resolve(ws: Ws, caller: Who, id: str, happened: bool | None = None) -> Response:
    """Say whether a write of unknown outcome `happened`. Without that, dismiss a notice."""
    return exact_json(inbox.resolve(ws, caller, id, happened=happened))
