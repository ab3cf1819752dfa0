"""What needs a person."""

from typing import Literal

from fastapi import APIRouter, Response

from mcp_actions.operations import inbox
from mcp_actions.web import rendering
from mcp_actions.web.pages.visit import PAGE_SIZE, Visiting

router = APIRouter(prefix="/inbox")

_RESOLUTIONS = {
    "happened": (True, "Recorded that it happened. A retry will not send it again."),
    "send-again": (False, "Recorded that it did not happen. A retry will send it."),
    "dismiss": (None, "Dismissed."),
}


@router.get("")
def list_items(visit: Visiting) -> Response:
    items = inbox.list_items(visit.ws, visit.caller, limit=PAGE_SIZE)
    return visit.page("inbox.html", "inbox", items=items)


@router.get("/count")
def count_items(visit: Visiting) -> Response:
    return rendering.page("_waiting.html", {"waiting": visit.waiting()})


@router.post("/{id}/approve")
def approve(visit: Visiting, id: str) -> Response:
    item = inbox.approve(visit.ws, visit.caller, id)
    return visit.go("/inbox", f"Approved one call of {item.server}.{item.tool}.")


@router.post("/{id}/deny")
def deny(visit: Visiting, id: str) -> Response:
    item = inbox.deny(visit.ws, visit.caller, id)
    return visit.go("/inbox", f"Denied the call of {item.server}.{item.tool}.")


@router.post("/{id}/resolve/{answer}")
def resolve(
    visit: Visiting, id: str, answer: Literal["happened", "send-again", "dismiss"]
) -> Response:
    happened, done = _RESOLUTIONS[answer]
    inbox.resolve(visit.ws, visit.caller, id, happened=happened)
    return visit.go("/inbox", done)
