"""Waiting for a person to approve one call, in our inbox or in Prefect's UI."""

import asyncio
import json
import textwrap
import time
from contextlib import suppress
from uuid import UUID, uuid4

from prefect.client.orchestration import get_client
from prefect.client.schemas import SetStateStatus, State
from prefect.exceptions import PrefectException
from prefect.input import RunInput, keyset_from_paused_state
from prefect.states import Paused

from mcp_actions.calls.approvals import Verdict
from mcp_actions.calls.records import Call
from mcp_actions.credentials.masking import mask
from mcp_actions.errors import ApprovalNeeded, Blocked, SetupError
from mcp_actions.runtime import enclosing
from mcp_actions.workspace import Workspace

POLL = 0.5
PAUSE_MARGIN = 60  # Prefect fails a run that outstays its pause, so we give up first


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
    pause = _Pause(call, patience)
    enclosing.logger().info(
        "%s waits for an approval: resume this run in Prefect, or `mcp-actions inbox approve %s`.",
        call.title,
        item,
    )
    try:
        while time.monotonic() < deadline:
            verdict = await asyncio.to_thread(workspace.approvals.consume, item)
            if verdict != "waiting":
                return verdict
            if (answer := await asyncio.to_thread(pause.answer)) is not None:
                # Through the inbox, so that of two answers given at once only one counts.
                await asyncio.to_thread(workspace.approvals.answer, item, answer, "prefect")
            else:
                await asyncio.sleep(POLL)
    finally:
        with suppress(SetupError):
            await asyncio.to_thread(workspace.approvals.withdraw, item)
        await asyncio.to_thread(pause.end)
    raise Blocked(
        f"Nobody approved {call.title} within {patience:g} s (`inbox.flow_approval_wait`).",
        server=call.server,
        tool=call.tool,
    )


class _Pause:
    """The flow run's pause for one approval.

    A run holds one pause at a time and the server refuses a second, so waiting calls take turns.
    `pause_flow_run` would abort the flow at that refusal, and could not also watch the inbox.
    """

    def __init__(self, call: Call, patience: float) -> None:
        self._run = UUID(call.caller.flow_run)
        self._state: State[None] = Paused(
            timeout_seconds=int(patience) + PAUSE_MARGIN, pause_key=uuid4().hex
        )
        self._keyset = keyset_from_paused_state(self._state)
        self._state.state_details.run_input_keyset = dict(self._keyset.items())
        self._held = False
        shown = mask(f"{call.title}\n{json.dumps(call.arguments, indent=2, ensure_ascii=False)}")
        # Indented, it is a code block that no argument can break out of.
        description = f"Approve this call?\n\n{textwrap.indent(shown, '    ')}"
        self._form = Approval.with_initial_data(description=description)

    def answer(self) -> bool | None:
        """What a person answered in Prefect, or None so far."""
        with get_client(sync_client=True) as client:
            if not self._held:
                outcome = client.set_flow_run_state(self._run, self._state)
                self._held = outcome.status is SetStateStatus.ACCEPT
                if self._held:
                    self._form.save(self._keyset, self._run, _sync=True)  # type: ignore[call-arg]
                return None
        if self._showing():
            return None
        self._held = False
        given: Approval = self._form.load(self._keyset, self._run, _sync=True)  # type: ignore[call-arg,assignment]
        return given.approve

    def end(self) -> None:
        if self._held and self._showing():
            with get_client(sync_client=True) as client, suppress(PrefectException):
                client.resume_flow_run(self._run, run_input={"approve": False})

    def _showing(self) -> bool:
        with get_client(sync_client=True) as client:
            state = client.read_flow_run(self._run).state
        ours = self._state.state_details.pause_key
        return state is not None and state.is_paused() and state.state_details.pause_key == ours
