"""Which attempt of which run a write belongs to."""

import threading

from mcp_actions.calls.journal import BESIDE, Attempt
from mcp_actions.calls.succession import OUTLIVED
from mcp_actions.errors import Blocked
from mcp_actions.runtime import enclosing, runs
from mcp_actions.runtime.lineage import lineage_of
from mcp_actions.runtime.skips import Skips
from mcp_actions.store.database import Store

NO_RUN = "unknown (the write came from a thread that no run started)"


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
    own, others = await lineage_of(around, store), await lineage_of(beside, store)
    skips = Skips(around)
    if max(own.tries.values(), default=1) > 1 and skips.marks and enclosing.has_siblings():
        await skips.let_siblings_pass()
    tries = own.tries | skips.marks | {BESIDE + id: n for id, n in others.tries.items()}
    unowned = beside and not any(run.retries for run in around)
    root = NO_RUN if unowned else own.root
    return Attempt(root, tries, lambda theirs: own.leaves(theirs) or skips.leaves(theirs))


def _vet(thread: threading.Thread, around: list[runs.Run], beside: list[runs.Run]) -> None:
    if runs.lost_track_of(thread):
        raise Blocked(
            "Nothing was sent: this thread started before the catalog was imported, so a retry "
            "of the running flow could repeat its writes. Import `catalog` at the top of the file."
        )
    if {run.record.id for run in around} & {run.record.id for run in beside}:
        raise Blocked(OUTLIVED)
