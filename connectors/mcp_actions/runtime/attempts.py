"""Which attempt of which run a write belongs to."""

import asyncio
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import count, pairwise
from typing import NamedTuple
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas import FlowRun, TaskRun
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterParentFlowRunId
from prefect.exceptions import ObjectAlreadyExists, PrefectHTTPStatusError

from mcp_actions.calls.journal import BESIDE, Attempt
from mcp_actions.errors import Blocked, StoreUnavailable
from mcp_actions.runtime import enclosing, runs
from mcp_actions.runtime.skips import Skips
from mcp_actions.store.database import Store

STORE_INPUT = "mcp-actions-store"
NO_RUN = "unknown (the write came from a thread that no run started)"
_PAGE = 200  # the most that Prefect's API gives


class _Lineage(NamedTuple):
    tries: dict[str, int]
    """The count of a run and of each above it, innermost first."""
    skipped: dict[str, str]
    """The subflow runs that these attempts will not make again, each with its parent."""


async def current_attempt(store: Store, thread: threading.Thread) -> Attempt | None:
    """Counts every run around a call made on `thread`, so that no retry of one repeats a write."""
    if runs.lost_track_of(thread):
        raise Blocked(
            "Nothing was sent: this thread started before the catalog was imported, so a retry "
            "of the running flow could repeat its writes. Import `catalog` at the top of the file."
        )
    around, beside = runs.around(), runs.beside(thread)
    if not (around or beside):
        return None
    runs.use_settings_of(around or beside)
    own, others = await _lineage(store, around), await _lineage(store, beside)
    skips = Skips(around)
    if max(own.tries.values(), default=1) > 1 and skips.marks and enclosing.has_siblings():
        await skips.let_siblings_pass()
    tries = own.tries | skips.marks | {BESIDE + id: n for id, n in others.tries.items()}
    unowned = beside and not any(run.retries for run in around)
    root = NO_RUN if unowned else next(reversed((await _lineage(store, around[:1])).tries))
    return Attempt(root, tries, partial(_leaves, own, skips))


def _leaves(own: _Lineage, skips: Skips, theirs: Mapping[str, int]) -> bool:
    parents = (own.skipped[id] for id in theirs if id in own.skipped)
    return any(theirs[id] < own.tries[id] for id in parents) or skips.leaves(theirs)


async def _lineage(store: Store, of: Sequence[runs.Run]) -> _Lineage:
    whole = _Lineage({}, {})
    for run in of:
        record = run.record
        if isinstance(record, TaskRun):
            whole.tries[str(record.id)] = run.count
        elif record.deployment_id or record.parent_task_run_id or run.count > 1:
            part = await asyncio.to_thread(_flow_runs, store, record.id, run.count, record.state_id)
            whole.tries.update(part.tries)
            whole.skipped.update(part.skipped)
        else:
            whole.tries[str(record.id)] = run.count
    return whole


@lru_cache(maxsize=256)
def _flow_runs(store: Store, id: UUID, run_count: int, _state: UUID | None) -> _Lineage:
    """Asked once per attempt."""
    lineage = _Lineage({}, {})
    with get_client(sync_client=True) as client:
        run = client.read_flow_run(id)
        while True:
            tries = (run_count if run.id == id else run.run_count) + _resumptions(client, run)
            lineage.tries[str(run.id)] = tries
            if tries > 1:
                lineage.skipped.update(dict.fromkeys(_kept_subflows(client, run), str(run.id)))
            task = run.parent_task_run_id
            if not (parent := task and client.read_task_run(task).flow_run_id):
                break
            run = client.read_flow_run(parent)
        _keep_to_one_store(client, store, run.id)
    return lineage


def _kept_subflows(client: SyncPrefectClient, parent: FlowRun) -> Iterator[str]:
    """Prefect runs a completed subflow again only if it stored no result."""
    children = FlowRunFilter(parent_flow_run_id=FlowRunFilterParentFlowRunId(any_=[parent.id]))
    for offset in count(step=_PAGE):
        page = client.read_flow_runs(flow_run_filter=children, limit=_PAGE, offset=offset)
        for run in page:
            if run.state and run.state.is_completed() and run.state.data is not None:
                yield str(run.id)
        if len(page) < _PAGE:
            return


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
