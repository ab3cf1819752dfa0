"""A server's process, started under the supervisor."""

import asyncio
import marshal
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mcp_actions.credentials.masking import mask
from mcp_actions.registry.server import Server
from mcp_actions.upstream import programs
from mcp_actions.upstream.exchange import LinkFailure
from mcp_actions.upstream.lines import CHUNK, LineReader

SUPERVISOR = Path(__file__).with_name("supervisor.py")
STOP_WAIT = 7.0  # longer than the supervisor's graces together
TAIL_LINES = 15
TAIL_CHARACTERS = 2_000

_lifelines: set[int] = set()


class Process:
    """`stdin` and `stdout` are descriptors, which the caller closes."""

    def __init__(self, filled: Server, root: Path, on_exit: Callable[[], None]) -> None:
        if sys.platform == "win32":
            raise LinkFailure("is a program, and those run on Linux and macOS.", retryable=False)
        folder = root / os.path.expanduser(filled.cwd or "")  # noqa: PTH111
        if not folder.is_dir():
            raise LinkFailure(f"cannot start: there is no folder {folder}.", retryable=False)
        program = programs.find_program(filled.command or "", folder, filled.env)
        if program is None:
            raise LinkFailure(
                f'cannot start: "{filled.command}" was not found, or is not executable. '
                "Install it, or give its full path.",
                retryable=False,
            )
        self._orders = marshal.dumps(([program, *filled.args], programs.environment(filled.env)))
        self._lifeline, theirs = socket.socketpair()
        try:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", SUPERVISOR, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                cwd=folder,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # out of reach of Ctrl-C, and of a kill of our group
            )
        except OSError as error:
            self._lifeline.close()
            raise LinkFailure(f"cannot start: {error.strerror}.") from None
        finally:
            theirs.close()
        self.stdin, self.stdout, self._stderr = map(self._take, ("stdin", "stdout", "stderr"))
        self._status: int | None = None
        self._tail = b""
        self._exited = asyncio.Event()
        self._on_exit = on_exit
        self._loop = asyncio.get_running_loop()
        os.set_blocking(self._stderr, False)
        self._loop.add_reader(self._stderr, self._read_stderr)
        watched = os.dup(self._lifeline.fileno())
        self._held = {watched, self._lifeline.fileno()}
        _lifelines.update(self._held)
        self._watcher = LineReader(watched, self._note_status, self._note_exit)

    async def start(self) -> None:
        """The command travels on the socket, so no secret shows in the supervisor's own."""
        self._lifeline.setblocking(False)
        with suppress(OSError):  # a supervisor that died is reported by `on_exit`
            await self._loop.sock_sendall(self._lifeline, self._orders)

    async def stop(self) -> None:
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_WAIT):
                await self._exited.wait()
        self._watcher.close()
        self._supervisor.kill()
        self._supervisor.wait()
        self._lifeline.close()
        self._read_stderr()
        self._loop.remove_reader(self._stderr)
        os.close(self._stderr)

    def ending(self) -> str:
        if self._status is None:
            return "stopped."
        if self._status < 0:
            return f"was ended by signal {-self._status} ({signal.strsignal(-self._status)})."
        return f"exited with status {self._status}."

    def last_words(self) -> str:
        """The end of its stderr, to append to a message."""
        # Masked before it is cut, because half a secret would not be recognised.
        text = mask(self._tail.decode(errors="replace")).strip()[-TAIL_CHARACTERS:]
        lines = text.splitlines()[-TAIL_LINES:]
        return "\n  ".join([" Its stderr ends with:", *lines]) if lines else ""

    def _take(self, stream: str) -> int:
        with getattr(self._supervisor, stream) as file:
            return os.dup(file.fileno())

    def _read_stderr(self) -> None:
        with suppress(BlockingIOError):
            if chunk := os.read(self._stderr, CHUNK):
                self._tail = (self._tail + chunk)[-CHUNK:]
            else:
                self._loop.remove_reader(self._stderr)

    def _note_status(self, line: bytearray) -> None:
        self._status = int(line)

    def _note_exit(self) -> None:
        _lifelines.difference_update(self._held)
        self._exited.set()
        self._on_exit()


def _let_go_in_fork() -> None:
    """A forked child must not keep its parent's servers alive."""
    if _lifelines:
        # Overwritten instead of closed: the parent's objects still hold these numbers.
        nothing = os.open(os.devnull, os.O_RDWR)
        while _lifelines:
            os.dup2(nothing, _lifelines.pop(), inheritable=False)
        os.close(nothing)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go_in_fork)
