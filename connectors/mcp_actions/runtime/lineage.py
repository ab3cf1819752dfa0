"""What Prefect's API says about the flow runs around a write."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import lru_cache, partial
from itertools import count, pairwise
from typing import NamedTuple
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas import FlowRun, filters
from prefect.exceptions import ObjectAlreadyExists, PrefectHTTPStatusError

from mcp_actions.errors import StoreUnavailable
from mcp_actions.runtime.runs import Run
from mcp_actions.store.database import Store

STORE_INPUT = "mcp-actions-store"
_PAGE = 200  # the most that Prefect's API gives


class Lineage(NamedTuple):
    root: str
    """The outermost run."""
    tries: dict[str, int]
    """The count of each run, by id."""
    skipped: dict[str, str]
    """Subflow runs with a stored result that the write is no new run of, each with its parent."""

    def leaves(self, theirs: Mapping[str, int]) -> bool:
        """Whether a record with these counts is of a subflow that this retry skips."""
        parents = (self.skipped[id] for id in theirs if id in self.skipped)
        return any(theirs[id] < self.tries[id] for id in parents)


class _Stored(NamedTuple):
    id: str
    flow: UUID
    task_key: str | None
    """Prefect skips the subflow if it is called under this key again, which changes with its code.
    None for a deployment's run or one in a process pool, which it never skips."""


async def lineage_of(runs: Sequence[Run], store: Store) -> Lineage:
    """Of `runs`, outermost first, and of the flow runs above them in other processes."""
    root, tries, skipped = Lineage("", {}, {})
    for run in runs:
        record = run.record
        if isinstance(record, FlowRun) and (
            record.deployment_id or record.parent_task_run_id or run.count > 1
        ):
            try:
                part = await asyncio.shield(_asking(store, record.id, run.count, record.state_id))
            except Exception:
                _asking.cache_clear()
                raise
        else:
            part = Lineage(str(record.id), {str(record.id): run.count}, {})
        root = root or part.root
        tries |= part.tries
        # An inner flow run's answer covers the runs above it, and knows which subflow it is.
        skipped = {id: of for id, of in skipped.items() if of not in part.tries} | part.skipped
    return Lineage(root, tries, skipped)


@lru_cache(maxsize=256)
def _asking(store: Store, id: UUID, run_count: int, _state: UUID | None) -> Awaitable[Lineage]:
    """Prefect is asked once per attempt, however many writes start together."""
    # Not a task, which would keep the flow run's whole context in this cache.
    ask = partial(copy_context().run, _ask, store, id, run_count)
    return asyncio.get_running_loop().run_in_executor(None, ask)


def _ask(store: Store, id: UUID, run_count: int) -> Lineage:
    tries: dict[str, int] = {}
    skipped: dict[str, str] = {}
    flow_below = key_below = None
    with get_client(sync_client=True) as client:
        run = client.read_flow_run(id)
        while True:
            own = str(run.id)
            tries[own] = (run_count if run.id == id else run.run_count) + _resumptions(client, run)
            for stored in _stored_subflows(run.id, tries[own]) if tries[own] > 1 else ():
                if stored.flow != flow_below or stored.task_key == key_below:
                    skipped[stored.id] = own
            task = run.parent_task_run_id and client.read_task_run(run.parent_task_run_id)
            if not (task and task.flow_run_id):
                break
            flow_below, key_below = run.flow_id, task.task_key
            run = client.read_flow_run(task.flow_run_id)
        _keep_to_one_store(client, store, run.id)
    return Lineage(own, tries, skipped)


@lru_cache(maxsize=64)
def _stored_subflows(parent: UUID, _attempt: int) -> list[_Stored]:
    found: list[_Stored] = []
    below = filters.FlowRunFilterParentFlowRunId(any_=[parent])
    with get_client(sync_client=True) as client:
        for offset in count(step=_PAGE):
            page = client.read_flow_runs(
                flow_run_filter=filters.FlowRunFilter(parent_flow_run_id=below),
                limit=_PAGE,
                offset=offset,
            )
            for run in page:
                stored = run.state and run.state.is_completed() and run.state.data is not None
                if stored and run.parent_task_run_id:
                    task = client.read_task_run(run.parent_task_run_id)
                    reused = task.dynamic_key.isdigit() and not run.deployment_id
                    found.append(
                        _Stored(str(run.id), run.flow_id, task.task_key if reused else None)
                    )
            if len(page) < _PAGE:
                break
    return found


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
