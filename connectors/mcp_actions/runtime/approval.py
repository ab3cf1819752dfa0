"""Waiting for a person to approve one call, in our inbox or in Prefect's UI."""

import asyncio
import json
import textwrap
import threading
import time
from contextlib import suppress
from typing import Any
from uuid import UUID, uuid4

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas import SetStateStatus, State
from prefect.input import RunInput, keyset_from_paused_state
from prefect.states import Paused

from mcp_actions.calls.approvals import Verdict
from mcp_actions.calls.records import Call
from mcp_actions.credentials.masking import mask
from mcp_actions.errors import ApprovalNeeded, Blocked, SetupError, StoreUnavailable
from mcp_actions.runtime import enclosing
from mcp_actions.workspace import Workspace

POLL = 0.5
PAUSE_MARGIN = 60  # Prefect fails a run that outstays its pause, so we give up first

_turns: "dict[UUID, _Pause]" = {}  # by flow run; the calls that wait behind it leave Prefect alone


class Approval(RunInput):
    approve: bool = False


async def obtain(workspace: Workspace, call: Call) -> None:
    """Return once a person has approved exactly this call; raise `Blocked` otherwise."""
    in_flow = call.caller.flow_run is not None
    approvals = workspace.approvals
    item = await asyncio.to_thread(
        approvals.request,
        call.caller,
        call.server,
        call.tool,
        call.arguments,
        occurrence=uuid4().hex if in_flow else "",  # equal calls in a flow are asked one by one
    )
    verdict = await asyncio.to_thread(approvals.consume, item)
    if verdict == "waiting" and in_flow:
        verdict = await _wait(workspace, call, item)
    if verdict == "waiting":
        raise ApprovalNeeded(
            f"{call.title} needs an approval. Run `mcp-actions inbox approve {item}`, "
            "then make the same call again.",
            server=call.server,
            tool=call.tool,
        )
    if verdict != "approved":
        raise Blocked(f"{call.title} was not approved.", server=call.server, tool=call.tool)


async def _wait(workspace: Workspace, call: Call, item: str) -> Verdict:
    patience = workspace.registry.inbox.flow_approval_wait
    deadline = time.monotonic() + patience
    # Nothing may have connected yet, and only values that were looked up can be masked.
    server = workspace.registry.server(call.server)
    await asyncio.to_thread(workspace.references.check, server, call.caller)
    pause = _Pause(call, patience)
    enclosing.logger().info(
        "%s waits for an approval: resume this run in Prefect, or `mcp-actions inbox approve %s`.",
        call.title,
        item,
    )

    def look() -> Verdict:
        if (answer := pause.answer()) is not None:
            # Through the inbox, so that of two answers given at once only one counts.
            workspace.approvals.answer(item, answer, "prefect")
        return workspace.approvals.consume(item)

    def leave() -> None:
        with suppress(SetupError):
            workspace.approvals.withdraw(item)
        pause.end()

    try:
        while time.monotonic() < deadline:
            with suppress(StoreUnavailable):  # an hour's wait outlasts a restart of the database
                if (verdict := await asyncio.to_thread(look)) != "waiting":
                    return verdict
            await asyncio.sleep(POLL)
    finally:
        await asyncio.to_thread(leave)
    raise Blocked(
        f"Nobody approved {call.title} within {patience:g} s (`inbox.flow_approval_wait`).",
        server=call.server,
        tool=call.tool,
    )


class _Pause:
    """The flow run's pause for one approval.

    A run holds one pause at a time and the server refuses a second, so waiting calls take turns.
    `pause_flow_run` would abort the flow at that refusal, and could not also watch the inbox.
    While Prefect cannot be reached, the inbox alone answers.
    """

    def __init__(self, call: Call, patience: float) -> None:
        self._run = UUID(call.caller.flow_run)
        self._state: State[None] = Paused(
            timeout_seconds=int(patience) + PAUSE_MARGIN, pause_key=uuid4().hex
        )
        self._keyset = keyset_from_paused_state(self._state)
        self._state.state_details.run_input_keyset = dict(self._keyset.items())
        self._paused = self._asked = self._ended = False
        self._busy = threading.Lock()  # a cancelled wait leaves its last `answer` running
        shown = mask(f"{call.title}\n{json.dumps(call.arguments, indent=2, ensure_ascii=False)}")
        # Indented, it is a code block that no argument can break out of.
        description = f"Approve this call?\n\n{textwrap.indent(shown, '    ')}"
        self._form = Approval.with_initial_data(description=description)

    def answer(self) -> bool | None:
        """What a person answered in Prefect, None so far, or False if the run has ended."""
        with self._busy, suppress(Exception):
            if not self._ended and _turns.setdefault(self._run, self) is self:
                with get_client(sync_client=True) as client:
                    return self._advance(client)
        return None

    def end(self) -> None:
        with self._busy:
            self._ended = True
            if _turns.get(self._run) is not self:
                return
            try:
                with get_client(sync_client=True) as client:
                    if self._is_ours(client.read_flow_run(self._run).state):
                        client.resume_flow_run(self._run, run_input={"approve": False})
            except Exception as error:
                enclosing.logger().warning("This run may still show as paused: %r", error)
            del _turns[self._run]

    def _advance(self, client: SyncPrefectClient) -> bool | None:
        state = client.read_flow_run(self._run).state
        if self._is_ours(state):
            self._paused = True
        elif state and not (state.is_running() or state.is_paused()):
            return False
        elif self._paused:
            given: Approval = self._form.load(self._keyset, self._run, _sync=True)  # type: ignore[call-arg,assignment]
            return given.approve
        else:
            outcome = client.set_flow_run_state(self._run, self._state)
            self._paused = outcome.status is SetStateStatus.ACCEPT
        if self._paused and not self._asked:
            self._form.save(self._keyset, self._run, _sync=True)  # type: ignore[call-arg]
            self._asked = True
        return None

    def _is_ours(self, state: State[Any] | None) -> bool:
        ours = self._state.state_details.pause_key
        return state is not None and state.is_paused() and state.state_details.pause_key == ours
