"""The stdio transport: one message per line, to and from a child process."""

import asyncio
from contextlib import suppress
from pathlib import Path

from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCError, JSONRPCRequest, JSONRPCResponse

from mcp_actions.registry.server import Server
from mcp_actions.upstream.exchange import CURRENT, TOO_LARGE, Exchange
from mcp_actions.upstream.lines import LineReader, LineWriter
from mcp_actions.upstream.link import Link, to_bytes, to_messages
from mcp_actions.upstream.process import Process

OUTPUT_WAIT = 1.0  # for the last lines of a process that has ended


class StdioLink(Link):
    def __init__(self, filled: Server, root: Path) -> None:
        super().__init__()
        self._closing: asyncio.Task[None] | None = None
        self._output_ended = asyncio.Event()
        self._consumed = 0
        self._process = Process(filled, root, on_exit=self._lose)
        self._reader = LineReader(self._process.stdout, self._hear, self._end_of_output)
        self._writer = LineWriter(self._process.stdin, on_broken=self._lose)

    async def open(self) -> None:
        await self._process.start()

    async def send(self, item: SessionMessage, /) -> None:
        if not self.alive:
            return  # a request is woken with the others, once the reason is known
        self._writer.write(to_bytes(item.message))
        if isinstance(item.message, JSONRPCRequest) and (exchange := CURRENT.get()):
            exchange.may_have_run = True
            exchange.last_byte = self._writer.position - 1
        elif isinstance(item.message, JSONRPCResponse | JSONRPCError):
            await self._writer.drain()  # until then, it counts as a request that waits for us

    def review(self, exchange: Exchange) -> None:
        if exchange.last_byte > self._consumed:
            exchange.may_have_run = False

    def last_words(self) -> str:
        return self._process.last_words()

    async def close(self) -> None:
        self._lose()
        if self._closing:
            await asyncio.shield(self._closing)

    def _hear(self, line: bytearray) -> None:
        for message in to_messages(line):
            self._deliver(message)

    def _end_of_output(self) -> None:
        self._output_ended.set()
        self._lose(died=not self._reader.overflowed)

    def _lose(self, *, died: bool = False) -> None:
        self.alive = False
        if self._closing is None:
            self._closing = asyncio.create_task(self._shut(died))

    async def _shut(self, died: bool) -> None:
        """Waiting calls are woken last, when the exit status and the fate of each are known."""
        if died:  # its input stays open until then, to show what it left unread
            await self._process.stop()
            self._consumed = self._writer.close()
        else:
            self._consumed = self._writer.close()  # the polite way to ask a server to end
            await self._process.stop()
        with suppress(TimeoutError):
            async with asyncio.timeout(OUTPUT_WAIT):
                await self._output_ended.wait()
        self._reader.close()
        self.farewell = TOO_LARGE if self._reader.overflowed else self._process.ending()
        self._end()
