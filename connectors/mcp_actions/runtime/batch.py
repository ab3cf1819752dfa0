"""Many calls to one tool in one task run."""

import asyncio
import time
from collections import Counter
from collections.abc import Coroutine, Iterable, Iterator, Mapping
from typing import Any

from mcp_actions.errors import (
    ActionError,
    BatchError,
    InvalidArguments,
    OutcomeUnknown,
    ServerUnavailable,
    SetupError,
    SignInRequired,
)
from mcp_actions.runtime import enclosing
from mcp_actions.runtime.declaration import Declaration, Request
from mcp_actions.runtime.errand import Errand
from mcp_actions.runtime.result import Result
from mcp_actions.runtime.sealed_results import SealedResults

PROGRESS_EVERY = 5.0
GIVE_UP_AFTER = 32  # items in a row that could not reach the server
CHECKS_PER_TURN = 500  # the loop serves other calls between them

_UNREACHABLE = (ServerUnavailable, SignInRequired, SetupError)


class Batch:
    """The items and what has come of them so far.

    It is its task's only parameter, so Prefect walks none of it and a task retry finds it again.
    """

    def __init__(
        self, declaration: Declaration, items: Iterable[Mapping[str, Any]], concurrency: int
    ) -> None:
        if concurrency < 1:
            raise declaration.refuse("`concurrency` must be at least 1.")
        self._declaration = declaration
        self._items = list(items)
        self._concurrency = concurrency
        self._outcomes: dict[int, Result[Any] | ActionError] = {}
        self._unreachable_in_a_row = 0
        self._last_progress = 0.0

    @property
    def results(self) -> list[Any]:
        """In the order of the items, with `None` for one that failed."""
        outcomes = map(self._outcomes.get, range(len(self._items)))
        return [outcome if isinstance(outcome, Result) else None for outcome in outcomes]

    def run(self) -> Coroutine[Any, Any, "Batch"]:
        return self._run(Errand(self._declaration))

    async def _run(self, errand: Errand) -> "Batch":
        with errand.concluding():
            await errand.prepare()
            requests = await self._checked(errand)
            self._keep_what_stands(errand)
            todo = iter([at for at in range(len(requests)) if at not in self._outcomes])
            self._unreachable_in_a_row, self._last_progress = 0, time.monotonic()
            workers = min(self._concurrency, len(requests))
            await _all_or_none([self._work(errand, requests, todo) for _ in range(workers)])
            self._conclude(errand)
        return self

    async def _checked(self, errand: Errand) -> list[Request[Any]]:
        requests = []
        for position, item in enumerate(self._items):
            try:
                if not isinstance(item, Mapping):
                    raise self._declaration.refuse("each item must be a dict of arguments.")
                requests.append(self._declaration.request(item))
                await errand.check(requests[-1])
            except InvalidArguments as error:
                message = f"Item {position} of the batch: {error}"
                raise InvalidArguments(message, server=error.server, tool=error.tool) from None
            if position % CHECKS_PER_TURN == CHECKS_PER_TURN - 1:
                await asyncio.sleep(0)
        return requests

    def _keep_what_stands(self, errand: Errand) -> None:
        """For a task retry. Writes all go back to the journal, which counts equal ones."""
        self._outcomes = {
            position: outcome
            for position, outcome in self._outcomes.items()
            if isinstance(outcome, Result | OutcomeUnknown) and not errand.journalled
        }

    async def _work(
        self, errand: Errand, requests: list[Request[Any]], todo: Iterator[int]
    ) -> None:
        for position in todo:
            call = errand.call_for(requests[position])
            call.checked = True
            try:
                self._outcomes[position] = await errand.perform(requests[position], call)
                self._unreachable_in_a_row = 0
            except ActionError as error:
                self._outcomes[position] = error.with_traceback(None)
                self._unreachable_in_a_row += isinstance(error, _UNREACHABLE)
                if self._unreachable_in_a_row >= GIVE_UP_AFTER:
                    self._outcomes.update(dict.fromkeys(todo, error))
            if time.monotonic() - self._last_progress >= PROGRESS_EVERY:
                self._last_progress = time.monotonic()
                enclosing.logger().info(
                    "%s: %d of %d done.", errand.title, len(self._outcomes), len(self._items)
                )

    def _conclude(self, errand: Errand) -> None:
        outcomes = self._outcomes
        replayed = sum(isinstance(each, Result) and each.replayed for each in outcomes.values())
        failures = {
            position: outcome
            for position, outcome in sorted(outcomes.items())
            if isinstance(outcome, ActionError)
        }
        enclosing.logger().info(
            "%s: %d of %d done%s.",
            errand.title,
            len(outcomes) - len(failures),
            len(outcomes),
            f", {replayed} replayed from an earlier attempt" if replayed else "",
        )
        if failures:
            kinds = Counter(type(error).__name__ for error in failures.values())
            position, first = next(iter(failures.items()))
            raise BatchError(
                f"{len(failures)} of {len(outcomes)} calls failed "
                f"({', '.join(f'{count} {kind}' for kind, count in kinds.items())}). "
                f"Item {position}: {first}",
                server=self._declaration.server,
                tool=self._declaration.tool,
                results=SealedResults(self._declaration.root, self.results),
                failures=failures,
            )


async def _all_or_none(workers: list[Any]) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            for worker in workers:
                group.create_task(worker)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
