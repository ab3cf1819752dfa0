"""Which of an earlier attempt's journal records a write may take for its own."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from mcp_actions.calls.journal import BESIDE, Attempt
from mcp_actions.store import journal

Bookmarks = dict[tuple[str, str, str], str]
"""For a retry and a write, the id up to which every record is already that retry's own.

Without them, n equal writes would each read past all the earlier ones.
"""


class Choice(NamedTuple):
    id: str
    certain: bool
    """A run around the write has been retried, and not just one beside it."""


def choose(
    connection: Connection, attempt: Attempt, digests: Sequence[str], bookmarks: Bookmarks
) -> tuple[list[Choice | None], Bookmarks]:
    """A record or None for each digest, oldest first, and the bookmarks that hold once taken."""
    wanted, run, tries = Counter(digests), attempt.run, attempt.tries
    few = journal.few_alike(connection, run, list(wanted))
    # Only a count above 1 can make a record earlier, so the tasks of a `.map` share bookmarks.
    retry = json.dumps({id: count for id, count in tries.items() if count > 1}, sort_keys=True)
    chosen: dict[str, list[Choice]] = {}
    moved: Bookmarks = {}
    for digest, count in wanted.items():
        if few is not None:
            chosen[digest], _ = _earlier(few[digest], attempt, count)
            continue
        key = run, retry, digest
        rows = journal.alike(connection, run, digest, after=bookmarks.get(key, ""))
        chosen[digest], bookmark = _earlier(rows, attempt, count)
        if bookmark:
            moved[key] = bookmark
    queues = {digest: iter(choices) for digest, choices in chosen.items()}
    return [next(queues[digest], None) for digest in digests], moved


def _earlier(
    rows: Iterable[journal.Summary], attempt: Attempt, count: int
) -> tuple[list[Choice], str | None]:
    """Earlier means that, of the runs around both, one was at a lower count and none higher."""
    choices: list[Choice] = []
    bookmark, held_back, ours = None, False, attempt.tries
    for row in rows:
        theirs = json.loads(row.tries)
        shared = ours.keys() & theirs.keys()
        if retried := [id for id in shared if ours[id] > theirs[id]]:
            ahead = any(ours[id] < theirs[id] for id in shared)
            if ahead or (attempt.leaves and attempt.leaves(theirs)):
                held_back = True  # a task beside this one may still claim it
            else:
                choices.append(Choice(row.id, any(not id.startswith(BESIDE) for id in retried)))
        if not held_back:
            bookmark = row.id
        if len(choices) == count:
            break
    return choices, bookmark
