"""Server-sent events, kept as bytes.

aiohttp has no parser for them. That of httpx2 works on text, and doubles the cost of an answer.
"""

import asyncio
from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import dataclass, field

from mcp_actions import limits
from mcp_actions.upstream.exchange import TOO_LARGE, LinkFailure
from mcp_actions.upstream.lines import LINES_AT_ONCE


@dataclass(slots=True)
class Event:
    kind: bytes = b"message"
    id: str = ""
    retry: int | None = None
    """Milliseconds."""
    data: bytearray = field(default_factory=bytearray)
    """With a line end after each of its lines."""

    def read(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self.data += value
            self.data += b"\n"
        elif name == b"event":
            self.kind = value or b"message"
        elif name == b"id" and b"\0" not in value:
            self.id = value.decode(errors="replace")
        elif name == b"retry" and value.isdigit() and len(value) < 20:
            self.retry = int(value)


async def read_events(chunks: AsyncIterable[bytes]) -> AsyncIterator[Event]:
    """Raises LinkFailure for an event past the size limit."""
    event, size, lines = Event(), 0, 0
    begun: list[bytes] = []
    after_return = False
    async for chunk in chunks:
        if after_return:
            chunk = chunk.removeprefix(b"\n")
        after_return = chunk.endswith(b"\r")
        *ends, rest = _split(chunk)
        for end in ends:
            line, begun = b"".join([*begun, end]), []
            if not lines:
                line = line.removeprefix(BOM_UTF8)
            size = _within_limit(size + len(end))
            if line.startswith(b":"):  # a comment, which keeps an idle stream open for days
                size -= len(line)
            elif line:
                event.read(line)
            elif size:
                yield event
                event, size = Event(), 0
            if (lines := lines + 1) % LINES_AT_ONCE == 0:
                await asyncio.sleep(0)
        begun.append(rest)
        size = _within_limit(size + len(rest))


def _within_limit(size: int) -> int:
    if size > limits.MESSAGE_BYTES:
        raise LinkFailure(TOO_LARGE, retryable=False)
    return size


def _split(chunk: bytes) -> list[bytes]:
    """Searches first, which is many times as quick as `splitlines` on part of a long line."""
    if b"\r" in chunk:
        chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return chunk.split(b"\n") if b"\n" in chunk else [chunk]
