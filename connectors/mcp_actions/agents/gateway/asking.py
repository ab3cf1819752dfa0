"""Asking a person about one call: in the agent's own prompt if it has one, else in the inbox."""

import asyncio
import json
import time
from contextlib import suppress
from functools import partial

from mcp_actions.agents.gateway.rounds import ANSWER_WAIT
from mcp_actions.agents.gateway.turn import Turn
from mcp_actions.calls.records import Call
from mcp_actions.errors import Blocked, RequestRefused
from mcp_actions.files import Json
from mcp_actions.workspace import Workspace

LOOK_EVERY = 0.25
LONGEST_PROMPT = 10_000  # characters; nobody may approve what a prompt has cut off

_ELICIT = "elicitation/create"
# Some clients accept a form without fields unseen, so this one has a field with no default.
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run it, this once"}},
    "required": ["approve"],
}


async def obtain_approval(ws: Workspace, call: Call, turn: Turn, *, prompt: bool) -> None:
    """Return once a person has approved exactly this call. Otherwise raise `Blocked`."""
    message = _message(call)
    prompt = prompt and turn.can_answer(_ELICIT, {}) and len(message) <= LONGEST_PROMPT
    request = partial(ws.approvals.request, call.caller, call.server, call.tool, call.arguments)
    item = await asyncio.to_thread(request, listed=not prompt)
    if await _approved_in_inbox(ws, call, item):  # since an earlier try of this call
        return

    wait = ws.registry.inbox.approval_wait
    if prompt:
        # In the older era the agent's request stays open meanwhile, under its own time-out.
        reply = await _prompt(turn, message, wait if wait and not turn.modern else ANSWER_WAIT)
        match reply:
            case {"action": "accept", "content": {"approve": bool() as approved}}:
                await asyncio.to_thread(ws.approvals.withdraw, item)
                if approved:
                    return
                raise Blocked(f"{call.title} was not run: the person said no.")
            case {"action": "decline"}:
                # Headless clients decline unseen. But a person may have, so nobody is asked again.
                raise Blocked(
                    f"{call.title} was not run: the approval was declined. "
                    f"If nobody saw the question, {_how(item)}"
                )
        item = await asyncio.to_thread(request, listed=True)
    else:
        if turn.progress_token is not None:
            turn.progress(0, None, f"Waiting for approval: mcp-actions inbox approve {item}")
        end = time.monotonic() + wait
        while time.monotonic() < end:
            await asyncio.sleep(LOOK_EVERY)
            if await _approved_in_inbox(ws, call, item):
                return
    raise Blocked(
        f"{call.title} was not run: it needs an approval, and none has come. "
        f"To give it, {_how(item)}"
    )


async def _approved_in_inbox(ws: Workspace, call: Call, item: str) -> bool:
    verdict = await asyncio.to_thread(ws.approvals.consume, item)
    if verdict == "denied":
        raise Blocked(
            f"{call.title} was not run: it was denied in the inbox, "
            "or an equal call has used the approval."
        )
    return verdict == "approved"


async def _prompt(turn: Turn, message: str, wait: float) -> Json | None:
    with suppress(TimeoutError, RequestRefused):
        async with asyncio.timeout(wait):
            return await turn.question(_ELICIT, {"message": message, "requestedSchema": _FORM})
    return None


def _how(item: str) -> str:
    return (
        f"a person (never the agent) runs `mcp-actions inbox approve {item}`. "
        "Then make the same call again, with the same arguments."
    )


def _message(call: Call) -> str:
    lines = json.dumps(call.arguments, indent=2, ensure_ascii=False).split("\n")
    return "\n".join(map(_visible, [f"Run {call.title} with these arguments?", *lines]))


def _visible(line: str) -> str:
    """Spell out what could hide or reorder the text that the person is to judge."""
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
