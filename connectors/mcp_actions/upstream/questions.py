"""A server's own questions: requests to us before 2026, and `input_required` rounds since."""

import asyncio
from collections.abc import Awaitable, Callable

from mcp import MCPError
from mcp.types import INTERNAL_ERROR, METHOD_NOT_FOUND

from mcp_actions.credentials.masking import mask
from mcp_actions.errors import ActionError
from mcp_actions.files import Json
from mcp_actions.upstream.exchange import Exchange, LinkFailure

QUESTIONS = ("elicitation/create", "sampling/createMessage", "roots/list")
MOST_QUESTION_ROUNDS = 32
POLL_PAUSE = 0.1  # before a round that asks nothing; the call's deadline bounds those


async def answer(method: str, params: Json, exchange: Exchange | None) -> Json:
    """Raises MCPError where there is no answer."""
    if method in QUESTIONS and exchange and exchange.on_question:
        try:
            with exchange.clock_stopped():
                return await exchange.on_question(method, params)
        except ActionError as error:
            code = getattr(error, "raw", {}).get("code", INTERNAL_ERROR)
            raise MCPError(code, mask(str(error))) from None
    if method == "elicitation/create":
        return {"action": "cancel"}
    raise MCPError(METHOD_NOT_FOUND, f"This caller cannot answer {method}.")


async def through_rounds(send: Callable[[Json], Awaitable[Json]], exchange: Exchange) -> Json:
    """Repeat a request with the answers that it asks for, until it is complete."""
    result = await send({})
    rounds = 0
    while result.get("resultType") == "input_required":
        again: Json = {}
        if "requestState" in result:
            again["requestState"] = result["requestState"]
        if asked := result.get("inputRequests"):
            rounds += 1
            if rounds > MOST_QUESTION_ROUNDS:
                raise LinkFailure(f"asked more than {MOST_QUESTION_ROUNDS} rounds of questions.")
            again["inputResponses"] = await _answer_all(asked, exchange)
        else:
            await asyncio.sleep(POLL_PAUSE)
        try:
            result = await send(again)
        finally:
            exchange.may_have_run = True  # whatever became of this round, the first one arrived
    return result


async def _answer_all(asked: object, exchange: Exchange) -> Json:
    if not isinstance(asked, dict) or not all(isinstance(each, dict) for each in asked.values()):
        raise LinkFailure("asked a question that cannot be read.")
    return {
        key: await answer(str(question.get("method")), question.get("params") or {}, exchange)
        for key, question in asked.items()
    }
