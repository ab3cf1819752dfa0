"""Approvals: one covers one call, with exactly the arguments that the person saw."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import astuple, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from mcp_actions.caller import Caller
from mcp_actions.calls import sealed_arguments
from mcp_actions.files import Json

if TYPE_CHECKING:
    from mcp_actions.credentials.vault import Vault
    from mcp_actions.registry.records import InboxSettings
    from mcp_actions.store.inbox import Inbox

Verdict = Literal["approved", "denied", "waiting"]

ASKED_FOR = 86_400.0  # seconds that a request stays open for a caller who may come back
ANSWER_GOOD_FOR = 3_600.0
_FLOW_MARGIN = 60.0  # the flow gives up first, unless it was killed


class Approvals:
    def __init__(
        self, inbox: Inbox, vault: Vault, workspace: Path, settings: Callable[[], InboxSettings]
    ) -> None:
        self._inbox = inbox
        self._vault = vault
        self._workspace = workspace
        self._settings = settings

    def request(
        self,
        caller: Caller,
        server: str,
        tool: str,
        arguments: Json,
        *,
        occurrence: str = "",
        listed: bool = True,
    ) -> str:
        """The id of the item for this call: one that is open or not yet consumed, else a new one.

        `occurrence` tells equal calls apart. An item that is not `listed` is asked in the
        agent's own prompt, and is neither shown nor notified until it is requested as listed.
        """
        # A headless agent comes back in a new session once the person has answered.
        asker = astuple(replace(caller, session=""))
        call = str(self._workspace), server, tool, arguments, occurrence
        key = sealed_arguments.digest(self._vault, asker, call)
        lifetime = ASKED_FOR
        if caller.flow_run:
            lifetime = self._settings().flow_approval_wait + _FLOW_MARGIN
        item = self._inbox.unspent("approval", key) or self._inbox.post(
            "approval",
            key,
            f"Approve {server}.{tool} for {caller.label}",
            detail=_circumstances(caller, self._workspace),
            server=server,
            tool=tool,
            sealed=sealed_arguments.seal(self._vault, arguments),
            listed=listed,
            expires_at=time.time() + lifetime,
        )
        if listed and not item.listed:
            self._inbox.reveal(item.id)
        return item.id

    def answer(self, id: str, approve: bool, by: str) -> bool:
        """False if the item was no longer open."""
        verdict = "approved" if approve else "denied"
        return self._inbox.settle(id, verdict, by, good_for=ANSWER_GOOD_FOR)

    def consume(self, id: str) -> Verdict:
        """Spend the answer, if there is one. What is spent, withdrawn or expired is denied."""
        item = self._inbox.get(id)
        if item is None or item.kind != "approval":
            return "denied"
        if item.answer is None and time.time() < (item.expires_at or 0):
            return "waiting"
        return "approved" if self._inbox.spend(id) and item.answer == "approved" else "denied"

    def withdraw(self, id: str) -> None:
        """The caller no longer waits, so no answer, given or to come, may be used."""
        self._inbox.spend(id)


def _circumstances(caller: Caller, workspace: Path) -> str:
    facts = {
        "Workspace": workspace,
        "Project": caller.project,
        "Persona": caller.persona,
        "Flow run": caller.flow_run,
    }
    return "\n".join(f"{name}: {value}" for name, value in facts.items() if value)
