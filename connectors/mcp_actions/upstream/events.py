"""Server-sent events, kept as bytes.

aiohttp has no parser for them. That of httpx2 works on text, and doubles the cost of an answer.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from mcp_actions import limits
from mcp_actions.upstream.exchange import TOO_LARGE, LinkFailure


@dataclass(slots=True)
class Event:
    kind: bytes = b"message"
    id: str = ""
    retry: int | None = None
    """Milliseconds."""
    lines: list[bytes] = field(default_factory=list)

    @property
    def data(self) -> bytes:
        return b"\n".join(self.lines)


class EventParser:
    def __init__(self) -> None:
        self._event = Event()
        self._size = 0
        self._line: list[bytes] = []
        self._after_return = False

    def feed(self, chunk: bytes) -> Iterator[Event]:
        """The events that `chunk` completes. Raises LinkFailure for one past the size limit."""
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        *ends, rest = chunk.split(b"\n") if b"\n" in chunk else [chunk]  # a search is far quicker
        for end in ends:
            line, self._line = b"".join([*self._line, end]), []
            if line.startswith(b":"):  # a comment, which keeps an idle stream open for days
                self._size -= len(line) - len(end)
            elif line:
                self._size += len(end)
                self._read(line)
            elif self._size:
                yield self._event
                self._event, self._size = Event(), 0
        self._line.append(rest)
        self._size += len(rest)
        if self._size > limits.MESSAGE_BYTES:
            raise LinkFailure(TOO_LARGE, retryable=False)

    def _read(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._event.lines.append(value)
        elif name == b"event":
            self._event.kind = value or b"message"
        elif name == b"id":
            self._event.id = value.decode(errors="replace")
        elif name == b"retry" and value.isdigit() and len(value) < 20:
            self._event.retry = int(value)
