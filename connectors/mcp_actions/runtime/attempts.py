"""Which attempt of which run a write belongs to."""

import asyncio
import threading
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import lru_cache, partial
from itertools import count, pairwise
from typing import NamedTuple
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas import FlowRun
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterParentFlowRunId
from prefect.exceptions import ObjectAlreadyExists, PrefectHTTPStatusError

from mcp_actions.calls.journal import BESIDE, Attempt
from mcp_actions.calls.succession import OUTLIVED
from mcp_actions.errors import Blocked, StoreUnavailable
from mcp_actions.runtime import enclosing, runs
from mcp_actions.runtime.skips import Skips
from mcp_actions.store.database import Store

STORE_INPUT = "mcp-actions-store"
NO_RUN = "unknown (the write came from a thread that no run started)"
_PAGE = 200  # the most that Prefect's API gives


class _Lineage(NamedTuple):
    root: str
    """The outermost run."""
    tries: dict[str, int]
    """The count of a run and of each above it."""
    skipped: dict[str, str]
    """The subflow runs that these attempts will not make again, each with its parent."""


async def current_attempt(store: Store, thread: threading.Thread) -> Attempt | None:
    """Counts every run around a call made on `thread`, so that no retry of one repeats a write."""
    around, beside = runs.around(), runs.beside(thread)
    if not around and runs.in_a_runs_process():
        raise Blocked(
            "Nothing was sent: a run started this process without its context, so a retry would "
            "repeat this write. Wrap the process's function in `prefect.context.with_context`."
        )
    if not (around or beside):
        return None
    if beside:
        _vet(thread, around, beside)
    runs.use_settings_of(around or beside)
    own, others = await _lineage(store, around), await _lineage(store, beside)
    skips = Skips(around)
    if max(own.tries.values(), default=1) > 1 and skips.marks and enclosing.has_siblings():
        await skips.let_siblings_pass()
    tries = own.tries | skips.marks | {BESIDE + id: n for id, n in others.tries.items()}
    unowned = beside and not any(run.retries for run in around)
    return Attempt(NO_RUN if unowned else own.root, tries, partial(_leaves, own, skips))


def _vet(thread: threading.Thread, around: list[runs.Run], beside: list[runs.Run]) -> None:
    if runs.lost_track_of(thread):
        raise Blocked(
            "Nothing was sent: this thread started before the catalog was imported, so a retry "
            "of the running flow could repeat its writes. Import `catalog` at the top of the file."
        )
    if {run.record.id for run in around} & {run.record.id for run in beside}:
        raise Blocked(OUTLIVED)


def _leaves(own: _Lineage, skips: Skips, theirs: Mapping[str, int]) -> bool:
    parents = (own.skipped[id] for id in theirs if id in own.skipped)
    return any(theirs[id] < own.tries[id] for id in parents) or skips.leaves(theirs)


async def _lineage(store: Store, of: Sequence[runs.Run]) -> _Lineage:
    root, tries, skipped = _Lineage("", {}, {})
    for run in of:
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
            part = _Lineage(str(record.id), {str(record.id): run.count}, {})
        root = root or part.root
        tries |= part.tries
        skipped |= part.skipped
    return _Lineage(root, tries, skipped)


@lru_cache(maxsize=256)
def _asking(store: Store, id: UUID, run_count: int, _state: UUID | None) -> Awaitable[_Lineage]:
    """Prefect is asked once per attempt, however many writes start together."""
    # Not a task, which would keep the flow run's whole context in this cache.
    ask = partial(copy_context().run, _ask, store, id, run_count)
    return asyncio.get_running_loop().run_in_executor(None, ask)


def _ask(store: Store, id: UUID, run_count: int) -> _Lineage:
    tries: dict[str, int] = {}
    skipped: dict[str, str] = {}
    with get_client(sync_client=True) as client:
        run = client.read_flow_run(id)
        while True:
            own = str(run.id)
            tries[own] = (run_count if run.id == id else run.run_count) + _resumptions(client, run)
            if tries[own] > 1:
                skipped |= dict.fromkeys(_kept_subflows(client, run), own)
            task = run.parent_task_run_id
            if not (parent := task and client.read_task_run(task).flow_run_id):
                break
            run = client.read_flow_run(parent)
        _keep_to_one_store(client, store, run.id)
    return _Lineage(own, tries, skipped)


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
