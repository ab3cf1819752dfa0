"""The way of every call, from a flow, an agent or a person."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, TypeVar

from mcp_actions import policy
from mcp_actions.caller import Caller
from mcp_actions.calls.arguments import Checker
from mcp_actions.calls.logged import Logged, obey
from mcp_actions.calls.pacing import Pace, Patience
from mcp_actions.calls.records import Answer, Call, OnProgress, OnQuestion
from mcp_actions.credentials import echoes
from mcp_actions.errors import (
    OutcomeUnknown,
    ServerUnavailable,
    ToolError,
)
from mcp_actions.files import Json
from mcp_actions.registry.patterns import matches_any

if TYPE_CHECKING:
    from mcp_actions.calls.journal import Attempt, Journal
    from mcp_actions.calls.once import Once
    from mcp_actions.listings.listings import Listings
    from mcp_actions.listings.records import Tool
    from mcp_actions.registry.file import RegistryFile
    from mcp_actions.registry.records import Registry
    from mcp_actions.registry.server import Server
    from mcp_actions.store.call_log import CallLog
    from mcp_actions.upstream.pool import Pool

T = TypeVar("T")


class Calls:
    """Never waits for a person: Ask raises `ApprovalNeeded`, and the front end asks."""

    def __init__(
        self,
        registry_file: RegistryFile,
        listings: Listings,
        pool: Pool,
        log: CallLog,
        journal: Callable[[], Journal],
    ) -> None:
        self._registry_file = registry_file
        self._listings = listings
        self._pool = pool
        self._log = log
        self._journal = journal
        self._paces: dict[str, Pace] = {}
        self._rules: tuple[Registry, Callable[..., policy.Decision]] | None = None

    async def call(self, call: Call) -> Answer:
        """Make a tool call. A result with `isError` is an answer like any other."""
        with Logged(self._log, call) as entry:
            server, tool, decision = self._admit(call, entry)
            if tool and not call.checked:
                await Checker.of(tool).acheck(call.server, call.arguments, **_leniency(call))
            if dry_run() and not (tool and tool.read_only):
                answer = _skipped(call)
            else:
                answer = await self._deliver(call, server, tool, decision)
            if answer.failed:
                entry.outcome = ToolError.code
            elif answer.origin != "sent":
                entry.outcome = answer.origin
            return answer

    async def read(
        self,
        server: str,
        method: str,
        params: Json,
        caller: Caller,
        *,
        approved: bool = False,
        on_progress: OnProgress | None = None,
        on_question: OnQuestion | None = None,
        capabilities: Json | None = None,
        rounds: Json | None = None,
    ) -> Json:
        """Read a resource, a prompt or completions, under the server's default rule."""
        call = Call(server, method, params, caller, approved, None, on_progress, on_question)
        call.capabilities, call.rounds = capabilities, rounds
        with Logged(self._log, call) as entry:
            registry = self._registry_file.current()
            decision = policy.decide_reading(registry, caller, server)
            entry.decision = decision.rule
            obey(call, decision)
            target = registry.server(server)
            request = partial(self._request, call, target, method, params, None)
            return await self._insist(call, target, request, safe=True)

    async def check(self, call: Call) -> None:
        """Raise what `call` would raise before sending, short of asking for an approval."""
        if tool := self._admit(call)[1]:
            await Checker.of(tool).acheck(call.server, call.arguments, **_leniency(call))
        call.checked = True

    def tool(self, server: str, name: str) -> Tool | None:
        """A tool as it is pinned."""
        pinned = self._listings.pinned(server)
        return pinned.listing.tools.get(name) if pinned else None

    def is_write(self, server: str, name: str) -> bool:
        return not _safe(
            self._registry_file.current().server(server), name, self.tool(server, name)
        )

    def _admit(
        self, call: Call, entry: Logged | None = None
    ) -> tuple[Server, Tool | None, policy.Decision]:
        registry = self._registry_file.current()
        server = registry.server(call.server)
        pinned = self.tool(call.server, call.tool)
        decide = self._decider(registry)
        decision = decide(call.caller, call.server, call.tool, pinned=pinned is not None)
        if entry:
            entry.decision = decision.rule
        if decision.rule == "block":
            obey(call, decision)
        return server, pinned or call.definition, decision

    def _decider(self, registry: Registry) -> Callable[..., policy.Decision]:
        """`policy.decide`, which remembers its answers until the registry changes."""
        rules = self._rules
        if rules is None or rules[0] is not registry:
            rules = self._rules = registry, lru_cache(1024)(partial(policy.decide, registry))
        return rules[1]

    async def _deliver(
        self, call: Call, server: Server, tool: Tool | None, decision: policy.Decision
    ) -> Answer:
        safe = _safe(server, call.tool, tool)
        attempt = call.attempt if server.replay and not safe else None
        # Before asking: a write that was approved and done needs no second approval.
        retrying = attempt is not None and max(attempt.tries.values()) > 1
        if attempt and retrying and (earlier := await self._once.earlier(call, attempt)):
            return earlier
        obey(call, decision)

        params = {"name": call.tool, "arguments": call.arguments}
        if call.meta:
            params["_meta"] = call.meta
        schema = tool.input_schema if tool else None
        request = partial(self._request, call, server, "tools/call", params, schema)
        if attempt is None:
            return Answer(await self._insist(call, server, request, safe=safe))
        journalled = partial(self._journalled, call, server, attempt, request)
        return await self._insist(call, server, journalled, safe=False)

    async def _journalled(
        self, call: Call, server: Server, attempt: Attempt, request: Callable[[], Awaitable[Json]]
    ) -> Answer:
        # Connect first, so that a crash during a slow start leaves no doubt behind.
        await self._pool.connect(server, call.caller, timeout=call.timeout or server.timeout)
        return await self._once.send(call, attempt, request)

    async def _request(
        self, call: Call, server: Server, method: str, params: Json, schema: Json | None
    ) -> Json:
        result = await self._pool.request(
            server,
            call.caller,
            method,
            params,
            timeout=call.timeout or server.timeout,
            on_progress=call.on_progress,
            on_question=call.on_question,
            input_schema=schema,
            capabilities=call.capabilities,
            rounds=call.rounds,
        )
        return echoes.removed(server.name, result) if call.caller.kind == "agent" else result

    async def _insist(
        self, call: Call, server: Server, send: Callable[[], Awaitable[T]], *, safe: bool
    ) -> T:
        """Send within the server's limits, and again while that cannot repeat a write."""
        pace = self._pace(server)
        patience = Patience(pace)
        may_time_out = call.timeout is None  # once: each time costs a whole deadline
        while True:
            try:
                async with pace, call.gate() if call.gate else nullcontext():
                    return await send()
            except ServerUnavailable as error:
                failure = error
            except OutcomeUnknown as error:
                if not safe:
                    error.args = (f"{call.title} may have happened, so it was not resent. {error}",)
                    raise
                pointless = error.too_large or (error.timed_out and not may_time_out)
                failure = ServerUnavailable(str(error), retryable=not pointless)
                may_time_out = may_time_out and not error.timed_out
            if not await patience.wait_out(failure):
                raise failure

    def _pace(self, server: Server) -> Pace:
        pace = self._paces.get(server.name)
        if pace is None or pace.settings != (server.concurrency, server.rate):
            pace = self._paces[server.name] = Pace(server)
        return pace

    @cached_property
    def _once(self) -> Once:
        from mcp_actions.calls.once import Once

        return Once(self._journal())


def dry_run() -> bool:
    # Any value that does not plainly say no is a yes: a typo must not let writes out.
    return os.environ.get("MCP_ACTIONS_DRY_RUN", "").lower() not in ("", "0", "false", "no", "off")


def _leniency(call: Call) -> dict[str, bool]:
    # An agent has no way to insist on a name that the schema does not list.
    return {"allow_unlisted": call.allow_unlisted, "typos_only": call.caller.kind == "agent"}


def _safe(server: Server, name: str, tool: Tool | None) -> bool:
    marked = tool is not None and (tool.read_only or tool.idempotent)
    return marked or matches_any(server.safe_to_repeat, name)


def _skipped(call: Call) -> Answer:
    text = f"Dry run: {call.title} was not called."
    return Answer({"content": [{"type": "text", "text": text}]}, "dry_run")
