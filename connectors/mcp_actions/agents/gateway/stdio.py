"""The gateway on this process's stdin and stdout."""

import asyncio
import os
import secrets
import selectors
import shutil
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcp.shared.dispatcher import as_request_id
from mcp.shared.message import SessionMessage
from mcp.types import INVALID_REQUEST, PARSE_ERROR

from mcp_actions import limits
from mcp_actions.agents.gateway.conversation import Conversation
from mcp_actions.agents.gateway.garbage import collect_rarely
from mcp_actions.agents.gateway.gateway import Gateway
from mcp_actions.agents.gateway.refresher import Refresher
from mcp_actions.agents.gateway.turn import Context
from mcp_actions.caller import Caller
from mcp_actions.errors import InvalidArguments
from mcp_actions.files import Json
from mcp_actions.upstream import wire
from mcp_actions.upstream.dispatcher import Dispatcher
from mcp_actions.upstream.lines import LineReader, LineWriter
from mcp_actions.upstream.link import Link, to_bytes, to_messages
from mcp_actions.workspace import Workspace

LAST_ANSWERS = 1.5  # seconds after the input has ended; clients kill a server after about two


async def serve(
    ws: Workspace, caller: Caller, *, only: str | None, search: bool, prompt: bool
) -> None:
    """Serve until the input ends."""
    caller = replace(caller, session=secrets.token_hex(8))
    refresher = Refresher(ws)
    gateway = Gateway(ws, caller, refresher, only=only, search=search, prompt=prompt)
    conversation = Conversation(gateway, only)
    streams = _StandardStreams()
    await streams.open()
    dispatcher = Dispatcher(streams)

    async def answer(context: Context, method: str, params: Any) -> Json:
        awaited = method != "subscriptions/listen"
        streams.under_way += awaited
        try:
            return await conversation.answer(context, method, params)
        finally:
            streams.under_way -= awaited

    collect_rarely()
    announcing = asyncio.create_task(conversation.announce(dispatcher))
    try:
        # The dispatcher acts on cancellations itself, and no other notification matters here.
        await dispatcher.serve(answer, lambda method, params: True)
    finally:
        announcing.cancel()
        await asyncio.gather(streams.close(), refresher.close(), gateway.close())
    if streams.overflowed:
        most = limits.MESSAGE_BYTES // limits.MIB
        raise InvalidArguments(f"The agent sent a message over the limit of {most} MiB.")


class _StandardStreams(Link):
    under_way = 0

    @property
    def overflowed(self) -> bool:
        return self._reader.overflowed

    async def open(self) -> None:
        self._output = os.dup(1)
        os.dup2(2, 1)  # a stray print must not land in the protocol
        self._writer = LineWriter(self._output, self._end)
        self._reader = LineReader(_pollable_input(), self._take, self._finish_soon)

    async def send(self, item: SessionMessage, /) -> None:
        self._writer.write(to_bytes(item.message))
        await self._writer.drain()

    async def close(self) -> None:
        self._reader.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._writer.drain(), LAST_ANSWERS)
        for shared in (0, self._output):  # a terminal is the shell's too
            os.set_blocking(shared, True)
        self._writer.close()

    def _take(self, line: bytearray) -> None:
        messages = to_messages(line)
        for message in messages:
            self._deliver(message)
        if not messages and (refusal := _refusal_of(line)):
            self._writer.write(wire.encode(refusal))

    def _finish_soon(self) -> None:
        """Requests that were piped in all at once still get their answers."""
        deadline = self._loop.time() + LAST_ANSWERS

        def look() -> None:
            if (self._inbox or self.under_way) and self._loop.time() < deadline:
                self._loop.call_later(0.01, look)
            else:
                self._end()

        self._loop.call_later(0.01, look)


def _refusal_of(line: bytearray) -> Json | None:
    """An answer for what was meant as a request, so that its sender does not wait for ever."""
    error = {"code": INVALID_REQUEST, "message": "This is not a JSON-RPC request."}
    try:
        fields = wire.decode(line)
    except ValueError as reason:
        error = {"code": PARSE_ERROR, "message": f"This cannot be read as JSON: {reason}."}
        fields = _envelope_of(line)
    match fields:
        case {"id": request_id, "method": _} if as_request_id(request_id) is not None:
            return {"jsonrpc": "2.0", "id": request_id, "error": error}
    return None


def _envelope_of(line: bytearray) -> Any:
    """The message without its `params`, which is its one member that holds braces."""
    head, _, rest = line.partition(b'"params"')
    tail = rest.rstrip().removesuffix(b"}").rpartition(b"}")[2]
    with suppress(ValueError):
        return wire.decode(head + b'"params":null' + tail + b"}")
    return None


def _pollable_input() -> int:
    """The event loop cannot watch a file or /dev/null, so a thread pours those into a pipe."""
    with selectors.DefaultSelector() as probe, suppress(OSError):
        probe.register(0, selectors.EVENT_READ)
        return os.dup(0)
    outlet, inlet = os.pipe()

    def pour() -> None:
        with suppress(OSError), os.fdopen(inlet, "wb") as pipe:
            shutil.copyfileobj(sys.stdin.buffer, pipe)

    threading.Thread(target=pour, daemon=True).start()
    return outlet
