"""A call's decision and outcome: acted on, and written to the call log."""

from __future__ import annotations

import asyncio
import time

from mcp_actions import policy
from mcp_actions.calls.records import Call
from mcp_actions.errors import ActionError, ApprovalNeeded, Blocked
from mcp_actions.store.call_log import CallLog, Entry


def obey(call: Call, decision: policy.Decision) -> None:
    if decision.rule == "block":
        raise Blocked(f"{call.title} is blocked: {decision.reason}.")
    if decision.rule == "ask" and not call.approved:
        raise ApprovalNeeded(f"{call.title} needs an approval: {decision.reason}.")


class Logged:
    """Writes one line of the call log, and names the call on any error that leaves."""

    __slots__ = ("_call", "_log", "_started", "decision", "outcome")

    def __init__(self, log: CallLog, call: Call) -> None:
        self._log = log
        self._call = call
        self._started = time.perf_counter()
        self.decision = "block"
        self.outcome = "ok"

    def __enter__(self) -> Logged:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        call = self._call
        if isinstance(error, ActionError):
            error.server, error.tool, self.outcome = call.server, call.tool, error.code
        elif error:
            self.outcome = "cancelled" if isinstance(error, asyncio.CancelledError) else "crashed"
        duration = time.perf_counter() - self._started
        self._log.record(
            Entry(
                time=time.time() - duration,
                caller=call.caller.label,
                flow_run=call.caller.flow_run,
                server=call.server,
                tool=call.tool,
                decision=self.decision,
                duration=duration,
                outcome=self.outcome,
            )
        )
