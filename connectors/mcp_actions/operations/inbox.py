"""What needs a person, and that person's answers."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcp_actions.caller import Caller
from mcp_actions.calls import sealed_arguments
from mcp_actions.errors import InvalidArguments, InvalidSettings, KeyUnavailable, NotFound
from mcp_actions.files import Json
from mcp_actions.workspace import Workspace

if TYPE_CHECKING:
    from mcp_actions.store.inbox import Item

_NEXT_STEP = {
    "approval": "Run `mcp-actions inbox approve {id}` or `mcp-actions inbox deny {id}`.",
    "unknown_outcome": "Look in {server}, then run `mcp-actions inbox resolve {id}` with "
    "--happened or --send-again.",
    "sign_in": "Run `mcp-actions login {server}`.",
    "drift": "Review it with `mcp-actions sync {server} --check`; accept it without --check.",
}


@dataclass(frozen=True, slots=True)
class InboxItem:
    id: str
    kind: str
    title: str
    detail: str
    server: str | None
    tool: str | None
    arguments: Json | None
    """Exactly as the call has them. None where there is no call, or `detail` says why."""
    created_at: float
    expires_at: float | None
    next_step: str


def list_items(ws: Workspace, caller: Caller, *, limit: int | None = None) -> list[InboxItem]:
    """Oldest first. It works without the key, but then has no arguments."""
    caller.require_admin()
    if not ws.store.exists():
        return []
    report_overdue_writes(ws)
    items = ws.inbox.open_items(limit)
    try:
        if any(item.sealed for item in items):
            ws.vault.check()
    except KeyUnavailable as error:  # asked once: a locked keyring can take long to say so
        return [_describe(item, None, str(error)) for item in items]
    return [_with_arguments(ws, item) for item in items]


def count(ws: Workspace, caller: Caller) -> int:
    caller.require_admin()
    report_overdue_writes(ws)
    return ws.inbox.count_open() if ws.store.exists() else 0


def report_overdue_writes(ws: Workspace) -> None:
    """A process that is killed in the middle of a write cannot post its own item."""
    if ws.store.exists():
        with suppress(InvalidSettings):  # the inbox still opens while the registry is broken
            ws.journal.report_overdue(ws.registry.servers)


def approve(ws: Workspace, caller: Caller, id: str) -> InboxItem:
    item = _open_item(ws, caller, id)
    _require_kind(item, "approval", "is not an approval")
    # Nobody approves what they could not have been shown.
    shown = _describe(item, sealed_arguments.unseal(ws.vault, item.sealed or b""))
    if not ws.approvals.answer(id, True, caller.label):
        raise _closed(ws, id)
    return shown


def deny(ws: Workspace, caller: Caller, id: str) -> InboxItem:
    item = _open_item(ws, caller, id)
    _require_kind(item, "approval", "is not an approval")
    if not ws.approvals.answer(id, False, caller.label):
        raise _closed(ws, id)
    return _with_arguments(ws, item)


def resolve(ws: Workspace, caller: Caller, id: str, *, happened: bool | None = None) -> InboxItem:
    """Say whether a write happened. Without `happened`, dismiss a sign-in or drift notice."""
    item = _open_item(ws, caller, id)
    if happened is None and item.kind in ("sign_in", "drift"):
        settled = ws.inbox.settle(id, "dismissed", caller.label)
    elif happened is None:
        raise InvalidArguments(f"Item {id} needs an answer. {_next_step(item)}")
    else:
        _require_kind(item, "unknown_outcome", "is not about a write")
        settled = ws.journal.resolve(item, happened=happened, by=caller.label)
    if not settled:
        raise _closed(ws, id)
    return _with_arguments(ws, item)


def _open_item(ws: Workspace, caller: Caller, id: str) -> Item:
    caller.require_admin()
    item = ws.inbox.get(id)
    if item is None or item.answer:
        raise _closed(ws, id)
    return item


def _require_kind(item: Item, kind: str, complaint: str) -> None:
    if item.kind != kind:
        raise InvalidArguments(f"Item {item.id} {complaint}. {_next_step(item)}")


def _closed(ws: Workspace, id: str) -> NotFound:
    item = ws.inbox.get(id)
    if item is None:
        return NotFound(f'There is no inbox item "{id}". See `mcp-actions inbox`.')
    why = (item.answer or "expired").replace("_", " ")
    by = f", by {item.answered_by}" if item.answered_by else ""
    return NotFound(f"Item {id} is no longer open ({why}{by}). Nothing was changed.")


def _with_arguments(ws: Workspace, item: Item) -> InboxItem:
    try:
        arguments = sealed_arguments.unseal(ws.vault, item.sealed) if item.sealed else None
    except KeyUnavailable as error:
        return _describe(item, None, str(error))
    return _describe(item, arguments)


def _describe(item: Item, arguments: Json | None, problem: str = "") -> InboxItem:
    detail = item.detail
    if problem and item.sealed:
        detail += f"\nThe arguments cannot be shown. {problem}"
    return InboxItem(
        id=item.id,
        kind=item.kind,
        title=item.title,
        detail=detail,
        server=item.server,
        tool=item.tool,
        arguments=arguments,
        created_at=item.created_at,
        expires_at=item.expires_at,
        next_step=_next_step(item),
    )


def _next_step(item: Item) -> str:
    return _NEXT_STEP[item.kind].format(id=item.id, server=item.server or "NAME")
