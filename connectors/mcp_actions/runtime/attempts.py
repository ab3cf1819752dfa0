"""Which attempt of which run a write belongs to."""

import asyncio
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas import FlowRun
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectAlreadyExists, PrefectHTTPStatusError

from mcp_actions.calls.journal import Attempt
from mcp_actions.errors import StoreUnavailable
from mcp_actions.runtime import stragglers
from mcp_actions.store.database import Store

STORE_INPUT = "mcp-actions-store"


async def current_attempt(store: Store) -> Attempt | None:
    """Counts every run around the call, so a retried parent flow or task repeats no write."""
    tasks = stragglers.task_runs()
    tries = {str(task.id): task.run_count for task in tasks}
    context = FlowRunContext.get()
    if context and (run := context.flow_run):
        if run.deployment_id or run.parent_task_run_id:
            tries |= await asyncio.to_thread(_flow_runs, store, run.id, run.run_count, run.state_id)
        else:
            tries[str(run.id)] = run.run_count
    if tasks and tasks[-1].flow_run_id is None:  # the outermost run is a task
        return Attempt(str(tasks[-1].id), tries)
    return Attempt(next(reversed(tries)), tries) if tries else None


@lru_cache(maxsize=256)
def _flow_runs(store: Store, id: UUID, run_count: int, _state: UUID | None) -> dict[str, int]:
    """The count of a flow run and of each above it, innermost first. Asked once per attempt."""
    with get_client(sync_client=True) as client:
        run = client.read_flow_run(id)
        tries = {str(id): run_count + _resumptions(client, run)}
        while run.parent_task_run_id:
            if not (parent := client.read_task_run(run.parent_task_run_id).flow_run_id):
                break
            run = client.read_flow_run(parent)
            tries[str(run.id)] = run.run_count + _resumptions(client, run)
        _keep_to_one_store(client, store, run.id)
    return tries


def _resumptions(client: SyncPrefectClient, run: FlowRun) -> int:
    """A suspended run starts again from the top, and Prefect leaves that out of its run count."""
    if not run.deployment_id:
        return 0
    states = sorted(client.read_flow_run_states(run.id), key=lambda state: state.timestamp)
    return sum(
        before.is_paused() and bool(before.state_details.pause_reschedule) and not after.is_paused()
        for before, after in pairwise(states)
    )


def _keep_to_one_store(client: SyncPrefectClient, store: Store, root: UUID) -> None:
    """A retry can land on a worker with another store, which would send every write again."""
    ours = f'"{store.identity()}"'
    with suppress(ObjectAlreadyExists, PrefectHTTPStatusError):  # the first attempt's stands
        client.create_flow_run_input(root, STORE_INPUT, ours)
    if client.read_flow_run_input(root, STORE_INPUT) != ours:
        raise StoreUnavailable(
            "This run has journalled its writes in another store, so nothing was sent from here. "
            "Give every worker the same MCP_ACTIONS_DATABASE_URL and MCP_ACTIONS_KEY."
        )
