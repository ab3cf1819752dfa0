"""Runs one server, and ends all that it started once we are gone, even after `kill -9`.

A script of its own that imports little, so that it starts in a few milliseconds. Its argument is
a socket. From that it reads the command and the environment, and to it it writes the server's exit
status. The end of that socket, which the kernel brings about however we die, is the order to stop.
"""

import marshal
import os
import select
import signal
import sys
import time

EOF_GRACE = 1.0  # for a server to notice that its input has ended
TERM_GRACE = 2.0
PR_SET_CHILD_SUBREAPER = 36


class Family:
    """The server and its descendants."""

    def __init__(self, server: int, wake_up: int) -> None:
        self.server = server
        self.status: int | None = None
        self._wake_up = wake_up

    def reap(self) -> bool:
        """Returns whether anyone is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.server:
                    self.status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            # Only Linux hands us the orphans. Elsewhere the process group is all we know.
            return sys.platform != "linux" and _signal(-self.server, 0)
        return True

    def wait(self, seconds: float | None, *also: int) -> bool:
        """Sleep until a child ends. Returns whether we were told to stop."""
        poll = select.poll()  # `select` takes no descriptor past 1023, which a busy parent gives us
        for fd in (self._wake_up, *also):
            poll.register(fd, select.POLLIN)
        ready = dict(poll.poll(seconds and seconds * 1000))
        signals = os.read(self._wake_up, 4096) if self._wake_up in ready else b""
        return signal.SIGTERM in signals or any(fd in ready for fd in also)

    def signal(self, number: int) -> None:
        for pid in _descendants() if sys.platform == "linux" else [-self.server]:
            _signal(pid, number)

    def end(self) -> None:
        deadline = time.monotonic() + EOF_GRACE
        while self.reap() and self.status is None and time.monotonic() < deadline:
            self.wait(0.1)
        for number in (signal.SIGTERM, signal.SIGKILL):
            deadline = time.monotonic() + TERM_GRACE
            signalled = False
            while self.reap() and time.monotonic() < deadline:
                # Killing is repeated, for whatever was forked at the last moment.
                if not signalled or number == signal.SIGKILL:
                    self.signal(number)
                signalled = True
                self.wait(0.1)


def _signal(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
                parent = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def _adopt_orphans() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def main() -> None:
    lifeline = int(sys.argv[1])
    os.set_inheritable(lifeline, False)
    with os.fdopen(lifeline, "rb", closefd=False) as orders:
        command, environment = marshal.load(orders)
    _adopt_orphans()
    wake_up, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signal.set_wakeup_fd(alarm)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        server = os.posix_spawn(
            command[0], command, environment, setpgroup=0, setsigdef=ignored_by_python
        )
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot run the program: {error}")
    # Holding on to the server's pipes would hide its death from whoever uses them.
    os.closerange(0, 2)
    family = Family(server, wake_up)
    while family.reap() and family.status is None and not family.wait(None, lifeline):
        pass
    family.end()
    if family.status is not None:
        os.write(lifeline, b"%d\n" % family.status)


if __name__ == "__main__":
    main()
