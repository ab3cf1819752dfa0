"""The write journal: what a flow run sent, so that a later attempt does not send it again.

A record is committed before its write leaves, and again with the answer. One without an answer
means that the write may have happened, and only a person can say.

The tables are imported late, so that a flow that only reads never loads them.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from mcp_actions.calls import sealed_arguments
from mcp_actions.credentials.masking import mask
from mcp_actions.errors import SetupError
from mcp_actions.files import Json

if TYPE_CHECKING:
    from sqlalchemy import Connection, Row

    from mcp_actions.calls.claims import Bookmarks
    from mcp_actions.credentials.vault import Vault
    from mcp_actions.registry.server import Server
    from mcp_actions.store.database import Store
    from mcp_actions.store.inbox import Inbox, Item, Posted

HAPPENED, SEND_AGAIN = "happened", "send_again"
BESIDE = "beside "
"""Before an id in `tries`: that run was under way, and the write may or may not be its own."""
AGENT_TIMEOUT = 3_600.0  # the default for an agent's run, which is journalled as one write

_HAPPENED_TEXT = "A person confirmed that this write happened. The server's answer was lost."
_NEVER_ANSWERED = "An earlier attempt sent it, and ended before an answer came."
_OVERDUE = "No answer was recorded in the time allowed, so its process has probably died."
_OVERDUE_MARGIN = 60.0  # seconds past a timeout, for clocks that differ and a busy store
_PRUNE_EVERY = 600.0  # seconds
_MOST_BOOKMARKS = 10_000


@dataclass(frozen=True)
class Attempt:
    run: str
    """The outermost flow run or task run."""
    tries: Mapping[str, int]
    """The run count, from 1, of each flow run and task run around the write, by id."""
    leaves: Callable[[Mapping[str, int]], bool] | None = field(default=None, compare=False)
    """Given the `tries` of an earlier record, whether to leave it to the code that wrote it."""

    @cached_property
    def as_stored(self) -> str:
        return json.dumps(dict(self.tries))


@dataclass(frozen=True, slots=True)
class Write:
    server: str
    tool: str
    arguments: Json


@dataclass(frozen=True, slots=True)
class Ticket:
    """A claimed record: an answer to replay, or the inbox item of an unknown outcome.

    It is doubtful if only a run beside the write has been retried.
    """

    id: str
    state: Literal["replay", "unknown", "doubtful"]
    result: Json | None = None
    inbox_id: str | None = None


class Journal:
    """Each method is one transaction, however many writes it is given."""

    def __init__(
        self, store: Store, inbox: Inbox, vault: Vault, keep_days: Callable[[], float]
    ) -> None:
        self._store = store
        self._inbox = inbox
        self._vault = vault
        self._keep_days = keep_days
        self._bookmarks: Bookmarks = {}
        self._prune_at = 0.0

    def begin(self, attempt: Attempt, writes: Sequence[Write]) -> list[str]:
        """Record writes that are about to be sent, and return their ids."""
        return self.begin_each([(attempt, write) for write in writes])

    def begin_each(self, entries: Sequence[tuple[Attempt, Write]]) -> list[str]:
        from mcp_actions.store import journal

        stem = f"{time.time_ns():016x}{os.urandom(6).hex()}"
        ids = [f"{stem}{position:06x}" for position in range(len(entries))]
        rows = [
            {
                "id": id,
                "run": attempt.run,
                "tries": attempt.as_stored,
                "digest": self._digest(write),
                "server": write.server,
                "tool": write.tool,
                "arguments": sealed_arguments.seal(self._vault, write.arguments),
            }
            for id, (attempt, write) in zip(ids, entries, strict=True)
        ]
        if rows:
            with self._store.transaction() as connection:
                journal.add(connection, rows)
        return ids

    def claim(self, attempt: Attempt, writes: Sequence[Write]) -> list[Ticket | None]:
        """For each write, the oldest record of an earlier attempt, or None if it is to be sent.

        No record goes to the same attempt twice, in this process or any other.
        """
        from mcp_actions.calls import claims
        from mcp_actions.store import engines, journal

        digests = [self._digest(write) for write in writes]
        with self._store.transaction() as connection:
            engines.lock(connection, f"journal {attempt.run}")
            chosen, moved = claims.choose(connection, attempt, digests, self._bookmarks)
            ids = [each.id for each in chosen if each]
            rows = journal.take(connection, ids, attempt.as_stored).values()
            journal.remove(connection, [row.id for row in rows if row.resolution == SEND_AGAIN])
            unreported = [row for row in rows if row.settled_at is None and not row.inbox_id]
            posted = _report(connection, unreported, _NEVER_ANSWERED)
            items = {entry.item.key: entry.item.id for entry in posted}
            # Decrypted before the commit: if that fails, nothing counts as claimed.
            tickets = {row.id: self._ticket(row, items.get(row.id, row.inbox_id)) for row in rows}
        if len(self._bookmarks) > _MOST_BOOKMARKS:
            self._bookmarks = {}
        self._bookmarks.update(moved)
        self._inbox.announce(posted)
        for each in chosen:
            if each and not each.certain and tickets.get(each.id):
                tickets[each.id] = Ticket(each.id, "doubtful")
        return [tickets.get(each.id) if each else None for each in chosen]

    def finish(self, outcomes: Sequence[tuple[str, Json | None]]) -> None:
        """Record answers; None says that the write did not happen. Either clears its inbox item."""
        from mcp_actions.store import journal

        results = {
            id: self._vault.seal(json.dumps(result).encode(), f"result {id}")
            for id, result in outcomes
            if result is not None
        }
        # An answer that a power cut takes back leaves its outcome unknown, which repeats nothing.
        with self._store.transaction(synced=len(results) < len(outcomes)) as connection:
            journal.answer(connection, results)
            journal.remove(connection, [id for id, result in outcomes if result is None])
        if time.monotonic() >= self._prune_at:
            with suppress(SetupError), self._store.transaction() as connection:
                more = journal.prune(connection, time.time() - self._keep_days() * 86_400)
                self._prune_at = 0.0 if more else time.monotonic() + _PRUNE_EVERY

    def unknown(self, id: str, reason: str) -> str | None:
        """Ask a person about a write. Returns the inbox item, or None if it is settled by now."""
        from mcp_actions.store import journal

        with self._store.transaction() as connection:
            row = journal.unsettled(connection, id)
            posted = _report(connection, [row] if row else [], reason)
        self._inbox.announce(posted)
        return posted[0].item.id if posted else None

    def report_overdue(self, servers: Mapping[str, Server]) -> None:
        """Ask about the writes of processes that died and were never retried.

        One that is only slow is asked about too, and its answer then clears the item.
        """
        from mcp_actions.store import journal

        with self._store.read() as connection:
            waiting = journal.unreported(connection)
        for id, name in waiting:
            allowed = servers[name].timeout if name in servers else AGENT_TIMEOUT
            if time.time() > _begun_at(id) + allowed + _OVERDUE_MARGIN:
                self.unknown(id, _OVERDUE)

    def resolve(self, item: Item, *, happened: bool, by: str) -> bool:
        """Take a person's word on an unknown outcome. False if the item was no longer open."""
        from mcp_actions.store import inbox, journal

        resolution = HAPPENED if happened else SEND_AGAIN
        with self._store.transaction() as connection:
            row = journal.unsettled(connection, item.key)  # locked first, as `finish` does
            settled = inbox.settle(connection, item.id, resolution, by)
            if row and settled:
                journal.resolve(connection, row.id, resolution)
        return settled

    def forget(self, ids: Sequence[str]) -> None:
        """These writes were rolled back, so a later attempt sends them anew."""
        self.finish([(id, None) for id in ids])

    def _digest(self, write: Write) -> str:
        return sealed_arguments.digest(self._vault, write.server, write.tool, write.arguments)

    def _ticket(self, row: Row[Any], inbox_id: str | None) -> Ticket | None:
        if row.result is not None:
            result = json.loads(self._vault.unseal(row.result, f"result {row.id}"))
            return Ticket(row.id, "replay", result)
        if row.resolution == HAPPENED:
            return Ticket(row.id, "replay", {"content": [{"type": "text", "text": _HAPPENED_TEXT}]})
        return None if row.resolution else Ticket(row.id, "unknown", inbox_id=inbox_id)


def _begun_at(id: str) -> float:
    return int(id[:16], 16) / 1e9


def _report(connection: Connection, rows: Iterable[Row[Any]], reason: str) -> list[Posted]:
    from mcp_actions.store import inbox, journal

    notices = [
        inbox.Notice(
            "unknown_outcome",
            row.id,
            f"Check whether {row.server}.{row.tool} happened",
            f"{mask(reason)}\nFlow run: {row.run}",
            row.server,
            row.tool,
            row.arguments,
        )
        for row in rows
    ]
    posted = inbox.add(connection, notices)
    journal.link(connection, {entry.item.key: entry.item.id for entry in posted})
    return posted
