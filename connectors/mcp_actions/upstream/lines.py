"""Lines on a pipe, socket or terminal, read and written on the event loop with no thread between.

Both classes make their descriptor non-blocking, and close it when they are closed.
"""

import asyncio
import os
import struct
from collections.abc import Callable
from contextlib import suppress

from mcp_actions import limits

CHUNK = 64 * 1024  # all that a pipe holds


class LineReader:
    """Calls `on_line` for each line, then `on_end` once: at the end, or at an overlong line."""

    def __init__(
        self, fd: int, on_line: Callable[[bytes], None], on_end: Callable[[], None]
    ) -> None:
        self.overflowed = False
        self._fd = fd
        self._on_line = on_line
        self._on_end = on_end
        self._parts: list[bytes] = []
        self._size = 0
        self._loop = asyncio.get_running_loop()
        os.set_blocking(fd, False)
        self._loop.add_reader(fd, self._read)

    def close(self) -> None:
        if self._fd >= 0:
            self._loop.remove_reader(self._fd)
            os.close(self._fd)
            self._fd = -1
            self._parts = []
            self._on_end()

    def _read(self) -> None:
        try:
            chunk = os.read(self._fd, CHUNK)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            self._emit(chunk[start:end])
            start = end + 1
        if start < len(chunk):
            self._parts.append(chunk[start:])
            self._size += len(chunk) - start
            if self._size > limits.MESSAGE_BYTES:
                self.overflowed = True
                self.close()
        elif not chunk:
            self._emit(b"")
            self.close()

    def _emit(self, line: bytes) -> None:
        if self._parts:
            line = b"".join([*self._parts, line])
            self._parts, self._size = [], 0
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
        self._backlog = bytearray()
        self._drained = asyncio.Event()
        self._drained.set()
        self._loop = asyncio.get_running_loop()
        os.set_blocking(fd, False)

    def write(self, line: bytes) -> None:
        line += b"\n"
        self.position += len(line)
        if self._broken:
            return
        if self._backlog:
            self._backlog += line
        elif (taken := self._offer(line)) < len(line) and not self._broken:
            self._backlog += memoryview(line)[taken:]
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

    def _offer(self, data: bytes | bytearray) -> int:
        try:
            taken = os.write(self._fd, data)
        except BlockingIOError:
            return 0
        except OSError:
            self._stop()
            self._loop.call_soon(self._on_broken)
            return 0
        self._written += taken
        return taken

    def _write_backlog(self) -> None:
        del self._backlog[: self._offer(self._backlog)]
        if not self._backlog:
            self._loop.remove_writer(self._fd)
            self._drained.set()

    def _stop(self) -> None:
        self._broken = True
        self._backlog.clear()
        self._loop.remove_writer(self._fd)
        self._drained.set()
