"""Which of an earlier attempt's journal records a write may take for its own."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import Connection

from mcp_actions.store import journal

Bookmarks = dict[tuple[str, str, str], str]
"""For a retry and a write, the id up to which every record is already that retry's own.

Without them, n equal writes would each read past all the earlier ones.
"""


def choose(
    connection: Connection,
    run: str,
    tries: Mapping[str, int],
    digests: Sequence[str],
    bookmarks: Bookmarks,
) -> tuple[list[str | None], Bookmarks]:
    """A record or None for each digest, oldest first, and the bookmarks that hold once taken."""
    wanted = Counter(digests)
    few = journal.few_alike(connection, run, list(wanted))
    # Only a count above 1 can make a record earlier, so the tasks of a `.map` share bookmarks.
    retry = json.dumps({id: count for id, count in tries.items() if count > 1}, sort_keys=True)
    chosen: dict[str, list[str]] = {}
    moved: Bookmarks = {}
    for digest, count in wanted.items():
        if few is not None:
            chosen[digest], _ = _earlier(few[digest], tries, count)
            continue
        key = run, retry, digest
        rows = journal.alike(connection, run, digest, after=bookmarks.get(key, ""))
        chosen[digest], bookmark = _earlier(rows, tries, count)
        if bookmark:
            moved[key] = bookmark
    queues = {digest: iter(ids) for digest, ids in chosen.items()}
    return [next(queues[digest], None) for digest in digests], moved


def _earlier(
    rows: Iterable[journal.Summary], tries: Mapping[str, int], count: int
) -> tuple[list[str], str | None]:
    """Earlier means that, of the runs around both, one was at a lower count and none higher."""
    ids: list[str] = []
    bookmark, held_back = None, False
    for row in rows:
        gaps = [tries[id] - theirs for id, theirs in json.loads(row.tries).items() if id in tries]
        if any(gap > 0 for gap in gaps):
            if min(gaps) < 0:
                held_back = True  # a task beside this one may still claim it
            else:
                ids.append(row.id)
        if not held_back:
            bookmark = row.id
        if len(ids) == count:
            break
    return ids, bookmark
