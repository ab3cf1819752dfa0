"""Sending a flow run's write at most once, with the journal as witness."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import groupby

from mcp_actions.calls.grouping import Grouped
from mcp_actions.calls.journal import Attempt, Journal, Ticket, Write
from mcp_actions.calls.records import Answer, Call
from mcp_actions.calls.succession import Succession
from mcp_actions.errors import ActionError, Blocked, OutcomeUnknown, SetupError
from mcp_actions.files import Json

Entry = tuple[Attempt, Write]

logger = logging.getLogger("mcp_actions")


class Once:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._succession = Succession()
        self._claims = Grouped(self._claim_all)
        self._beginnings = Grouped(journal.begin_each)
        self._endings = Grouped(self._finish_all)

    async def earlier(self, call: Call, attempt: Attempt) -> Answer | None:
        """The answer that an earlier attempt got for this write, if it sent it."""
        await self._succession.take_over(attempt)
        ticket = await self._claims.submit(_entry(call, attempt))
        if ticket is None:
            return None
        if ticket.state == "doubtful":
            raise Blocked(
                f"{call.title} was not sent: a run is being retried, an equal write went out "
                "during its last attempt, and this thread may be working for it. If so, hand the "
                "work over with a ThreadPoolExecutor or `contextvars.copy_context().run`. "
                "If not, make the call again."
            )
        if ticket.result is None:
            raise _unknown(
                call,
                f"{call.title} was sent by an earlier attempt of this run and never answered. "
                "It may have happened, so it was not sent again.",
                ticket.inbox_id,
            )
        return Answer(ticket.result, "replayed", ticket.id)

    async def send(
        self, call: Call, attempt: Attempt, request: Callable[[], Awaitable[Json]]
    ) -> Answer:
        with self._succession.sending(attempt):
            return await self._witnessed(call, await self._begin(call, attempt), request)

    async def _witnessed(
        self, call: Call, record: str, request: Callable[[], Awaitable[Json]]
    ) -> Answer:
        try:
            raw = await request()
        except OutcomeUnknown as error:
            item = await self._report(record, str(error))
            raise _unknown(call, str(error), item, timed_out=error.timed_out) from None
        except asyncio.CancelledError:
            await self._report(record, "The call was cancelled while it was under way.")
            raise
        except ActionError:  # it never ran, or the server refused it
            await self._finish(record, None)
            raise
        answer = Answer(raw, "sent", record)
        # A tool that reports failure has not done the write, so a retry may ask for it again.
        await self._finish(record, None if answer.failed else raw)
        return answer

    async def _begin(self, call: Call, attempt: Attempt) -> str:
        beginning = self._beginnings.submit(_entry(call, attempt))
        try:
            return await asyncio.shield(beginning)
        except asyncio.CancelledError:
            with suppress(SetupError):
                await self._finish(await beginning, None)
            raise
        except SetupError as error:
            raise type(error)(
                f"{call.title} was not sent, because the write journal cannot be written. {error}",
                server=call.server,
                tool=call.tool,
            ) from None

    async def _finish(self, record: str, raw: Json | None) -> None:
        try:
            await self._endings.submit((record, raw))
        except SetupError as error:
            # The caller still gets its answer; a retry will find the outcome unknown.
            logger.warning("The outcome of a write could not be journalled. %s", error)

    def _claim_all(self, entries: list[Entry]) -> list[Ticket | None]:
        return [
            ticket
            for attempt, own in groupby(entries, key=lambda entry: entry[0])
            for ticket in self._journal.claim(attempt, [write for _, write in own])
        ]

    def _finish_all(self, outcomes: list[tuple[str, Json | None]]) -> list[None]:
        self._journal.finish(outcomes)
        return [None] * len(outcomes)

    async def _report(self, record: str, reason: str) -> str | None:
        with suppress(SetupError):  # the open record alone keeps a retry from sending again
            return await asyncio.to_thread(self._journal.unknown, record, reason)
        return None


def _entry(call: Call, attempt: Attempt) -> Entry:
    return attempt, Write(call.server, call.tool, call.arguments)


def _unknown(call: Call, story: str, item: str | None, timed_out: bool = False) -> OutcomeUnknown:
    return OutcomeUnknown(
        f"{story}\nWhen you know, run `mcp-actions inbox resolve {item or 'ID'}` with --happened "
        "or --send-again, and retry the run.",
        server=call.server,
        tool=call.tool,
        timed_out=timed_out,
    )
