"""Questions on protocol 2026-07-28, where a server cannot send a request.

It answers `input_required` instead, and the agent repeats its request with the replies. The
call itself stays here meanwhile, so it runs once and with the arguments that it began with.
"""

import asyncio
import secrets
from collections.abc import Coroutine
from itertools import count
from typing import Any

from mcp import MCPError
from mcp.types import INVALID_PARAMS

from mcp_actions.agents.gateway.turn import Context, Turn
from mcp_actions.files import Json

ANSWER_WAIT = 600.0  # for a person to read a question and reply
MOST_WAITING = 1000  # per caller; past it, the oldest call is given up
_OURS = "mcp-actions:"  # tells our request states from an upstream's


class ModernTurn(Turn):
    modern = True

    def __init__(self, context: Context, params: Json, capabilities: Json, log_level: Any) -> None:
        super().__init__(context, params, capabilities, log_level)
        self.questions: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self.stirred = asyncio.Event()
        self._numbers = count(1)

    async def _ask(self, method: str, params: Json) -> Json:
        key = f"question_{next(self._numbers)}"
        reply = asyncio.get_running_loop().create_future()
        self.questions[key] = ({"method": method, "params": params}, reply)
        self.stirred.set()
        try:
            answer: Json = await reply
            return answer
        finally:
            self.questions.pop(key, None)

    def continue_with(self, repeat: "ModernTurn") -> None:
        self.context, self.progress_token = repeat.context, repeat.progress_token
        replies = repeat.params.get("inputResponses")
        for key in list(self.questions):
            if isinstance(replies, dict) and isinstance(replies.get(key), dict):
                _, reply = self.questions.pop(key)
                if not reply.done():
                    reply.set_result(replies[key])


_Waiting = tuple[ModernTurn, asyncio.Task[Json], asyncio.TimerHandle]


class Rounds:
    """One caller's waiting calls. A state is random, good once, and good for its own call only."""

    def __init__(self) -> None:
        self._waiting: dict[str, _Waiting] = {}

    @staticmethod
    def is_repeat(turn: ModernTurn) -> bool:
        state = turn.params.get("requestState")
        return isinstance(state, str) and state.startswith(_OURS)

    async def start(self, turn: ModernTurn, work: Coroutine[Any, Any, Json]) -> Json:
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: turn.stirred.set())
        return await self._until_result_or_question(turn, task)

    async def resume(self, repeat: ModernTurn) -> Json:
        state = repeat.params["requestState"]
        if state not in self._waiting or _subject(self._waiting[state][0]) != _subject(repeat):
            raise MCPError(
                INVALID_PARAMS,
                "This requestState has expired, was used already, or belongs to another call. "
                "Make the call afresh.",
            )
        turn, task, expiry = self._waiting.pop(state)
        expiry.cancel()
        turn.continue_with(repeat)
        return await self._until_result_or_question(turn, task)

    def close(self) -> None:
        for state in list(self._waiting):
            self._give_up(state)

    async def _until_result_or_question(self, turn: ModernTurn, task: asyncio.Task[Json]) -> Json:
        try:
            while not task.done() and not turn.questions:
                turn.stirred.clear()
                await turn.stirred.wait()
        except asyncio.CancelledError:
            _abandon(task)
            raise
        if task.done():
            return task.result()

        if len(self._waiting) >= MOST_WAITING:
            self._give_up(next(iter(self._waiting)))
        state = _OURS + secrets.token_urlsafe(24)
        expiry = asyncio.get_running_loop().call_later(ANSWER_WAIT, self._give_up, state)
        self._waiting[state] = (turn, task, expiry)
        return {
            "resultType": "input_required",
            "inputRequests": {key: request for key, (request, _) in turn.questions.items()},
            "requestState": state,
        }

    def _give_up(self, state: str) -> None:
        _, task, expiry = self._waiting.pop(state)
        expiry.cancel()
        _abandon(task)


def _subject(turn: Turn) -> tuple[Any, ...]:
    return turn.params.get("name"), turn.params.get("uri"), turn.params.get("arguments") or {}


def _abandon(task: asyncio.Task[Json]) -> None:
    task.cancel()
    # Nobody is left to be told of a failure, which asyncio would otherwise print.
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
