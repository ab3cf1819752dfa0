"""Lines on a pipe, socket or terminal, read and written on the event loop with no thread between.

Both classes make their descriptor non-blocking, and close it when they are closed.
"""

import asyncio
import os
import struct
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from mcp_actions import limits

CHUNK = 64 * 1024  # all that a new pipe holds
LINES_AT_ONCE = 100  # then the loop gets a turn, so that a flood holds up no other call
_WIDE = limits.MIB  # the most that Linux lets one hold
_PARTS_AT_ONCE = 512  # within every system's limit for `writev`


class LineReader:
    """Calls `on_line` for each line, then `on_end` once: at the end, or at an overlong line."""

    def __init__(
        self, fd: int, on_line: Callable[[bytearray], None], on_end: Callable[[], None]
    ) -> None:
        self.overflowed = False
        self._fd = fd
        self._on_line = on_line
        self._on_end = on_end
        self._line = bytearray()
        self._loop = asyncio.get_running_loop()
        os.set_blocking(fd, False)
        self._loop.add_reader(fd, self._read)

    def close(self) -> None:
        if self._fd >= 0:
            self._loop.remove_reader(self._fd)
            os.close(self._fd)
            self._fd = -1
            self._line = bytearray()
            self._on_end()

    def _read(self) -> None:
        try:
            chunk = os.read(self._fd, _WIDE if self._line else CHUNK)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        if len(chunk) == CHUNK:
            _widen(self._fd)
        self._take(chunk, 0)

    def _resume(self, chunk: bytes, start: int) -> None:
        if self._fd >= 0:
            self._loop.add_reader(self._fd, self._read)
            self._take(chunk, start)

    def _take(self, chunk: bytes, start: int) -> None:
        view = memoryview(chunk)
        for _ in range(LINES_AT_ONCE):
            if (end := chunk.find(b"\n", start)) < 0:
                break
            self._line += view[start:end]
            self._emit()
            start = end + 1
        else:
            self._loop.remove_reader(self._fd)
            self._loop.call_soon(self._resume, chunk, start)
            return
        self._line += view[start:]
        self.overflowed = len(self._line) > limits.MESSAGE_BYTES
        if not chunk:
            self._emit()
        if not chunk or self.overflowed:
            self.close()

    def _emit(self) -> None:
        line, self._line = self._line, bytearray()
        if line:
            self._on_line(line)


class LineWriter:
    """Writes at once where it can, and keeps the rest until there is room.

    `on_broken` is called when nobody reads any more; later lines are dropped.
    """

    def __init__(self, fd: int, on_broken: Callable[[], None]) -> None:
        self.position = 0
        """Bytes given to `write` so far, line ends included."""
        self._written = 0
        self._fd = fd
        self._on_broken = on_broken
        self._broken = False
        self._backlog: deque[bytes | memoryview] = deque()
        self._drained = asyncio.Event()
        self._drained.set()
        self._loop = asyncio.get_running_loop()
        os.set_blocking(fd, False)

    def write(self, line: bytes) -> None:
        self.position += len(line) + 1
        if self._broken:
            return
        self._backlog += (line, b"\n")
        if self._drained.is_set():
            self._offer()
            if self._backlog:
                _widen(self._fd)
                self._drained.clear()
                self._loop.add_writer(self._fd, self._write_backlog)

    async def drain(self) -> None:
        """Wait until all is written, or never will be."""
        await self._drained.wait()

    def close(self) -> int:
        """Returns how many bytes the other side may have read, or still may."""
        import fcntl
        import select
        import termios

        self._stop()
        unread = 0
        poll = select.poll()
        poll.register(self._fd, select.POLLERR)
        if poll.poll(0):  # every reader is gone, so what lies in the pipe stays there
            with suppress(OSError):
                (unread,) = struct.unpack("i", fcntl.ioctl(self._fd, termios.FIONREAD, bytes(4)))
        os.close(self._fd)
        return self._written - unread

    def _offer(self) -> None:
        backlog = self._backlog
        try:
            taken = os.writev(self._fd, list(islice(backlog, _PARTS_AT_ONCE)))
        except BlockingIOError:
            return
        except OSError:
            self._stop()
            self._loop.call_soon(self._on_broken)
            return
        self._written += taken
        while backlog and taken >= len(backlog[0]):
            taken -= len(backlog.popleft())
        if taken:
            backlog[0] = memoryview(backlog[0])[taken:]

    def _write_backlog(self) -> None:
        self._offer()
        if not self._backlog:
            self._loop.remove_writer(self._fd)
            self._drained.set()

    def _stop(self) -> None:
        self._broken = True
        self._backlog.clear()
        self._loop.remove_writer(self._fd)
        self._drained.set()


def _widen(fd: int) -> None:
    """For a pipe that has been full. Not for every pipe: each user has a budget for them all."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # no pipe, or no budget left
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _WIDE)
