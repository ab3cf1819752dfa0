"""What needs a person, and the answers."""

from typing import Annotated

from fastapi import APIRouter, Query

from mcp_actions.operations import inbox
from mcp_actions.web.access import Who, Ws

router = APIRouter(prefix="/api/inbox", tags=["Inbox"])


@router.get("")
def list_inbox(
    ws: Ws, caller: Who, limit: Annotated[int, Query(ge=1, le=10_000)] = 100
) -> list[inbox.InboxItem]:
    """Oldest first."""
    return inbox.list_items(ws, caller, limit=limit)


@router.post("/{id}/approve")
def approve(ws: Ws, caller: Who, id: str) -> inbox.InboxItem:
    return inbox.approve(ws, caller, id)


@router.post("/{id}/deny")
def deny(ws: Ws, caller: Who, id: str) -> inbox.InboxItem:
    return inbox.deny(ws, caller, id)


@router.post("/{id}/resolve")
def resolve(ws: Ws, caller: Who, id: str, happened: bool | None = None) -> inbox.InboxItem:
    """Say whether a write of unknown outcome `happened`. Without that, dismiss a notice."""
    return inbox.resolve(ws, caller, id, happened=happened)
