"""Which attempt of which run a write belongs to."""

import asyncio
from contextlib import suppress
from functools import lru_cache
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectAlreadyExists, PrefectHTTPStatusError

from mcp_actions.calls.journal import Attempt
from mcp_actions.errors import StoreUnavailable
from mcp_actions.runtime import enclosing
from mcp_actions.store.database import Store

STORE_INPUT = "mcp-actions-store"


async def current_attempt(store: Store) -> Attempt | None:
    """Counts every run around the call, so a retried parent flow or task repeats no write."""
    context = FlowRunContext.get()
    if context is None or (run := context.flow_run) is None:
        return None
    root, tries = run.id, {str(run.id): run.run_count}
    if run.parent_task_run_id:
        parents = await asyncio.to_thread(_parents, run.parent_task_run_id, run.id, run.run_count)
        root = parents[-1][0] if parents else root
        tries.update((str(parent), count) for parent, count in parents)
    if run.deployment_id or run.parent_task_run_id:
        await asyncio.to_thread(_keep_to_one_store, store, root, run.id, run.run_count)
    for task in enclosing.task_runs():
        tries[str(task.task_run.id)] = task.task_run.run_count
    return Attempt(str(root), tries)


@lru_cache(maxsize=256)
def _parents(task_run: UUID, *_attempt: object) -> list[tuple[UUID, int]]:
    """The flow runs above a subflow, with their run counts. Asked once per attempt."""
    parents: list[tuple[UUID, int]] = []
    above: UUID | None = task_run
    with get_client(sync_client=True) as client:
        while above and (flow_run := client.read_task_run(above).flow_run_id):
            parent = client.read_flow_run(flow_run)
            parents.append((parent.id, parent.run_count))
            above = parent.parent_task_run_id
    return parents


@lru_cache(maxsize=256)
def _keep_to_one_store(store: Store, root: UUID, *_attempt: object) -> None:
    """A retry can land on a worker with another store, which would send every write again."""
    ours = f'"{store.identity()}"'
    with get_client(sync_client=True) as client:
        with suppress(ObjectAlreadyExists, PrefectHTTPStatusError):  # the first attempt's stands
            client.create_flow_run_input(root, STORE_INPUT, ours)
        theirs = client.read_flow_run_input(root, STORE_INPUT)
    if theirs != ours:
        raise StoreUnavailable(
            "This run has journalled its writes in another store, so nothing was sent from here. "
            "Give every worker the same MCP_ACTIONS_DATABASE_URL and MCP_ACTIONS_KEY."
        )
