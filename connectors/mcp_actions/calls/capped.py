"""Checks that may be slow, made in a helper process that can be ended when they are."""

import atexit
import json
import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from mcp_actions import limits
from mcp_actions.calls import misfits


class Unfinished(Exception):
    """The check gave no answer. The text says why."""


class _Helper:
    """Starts on first use, and ends when its input closes, however this process ends."""

    def __init__(self) -> None:
        self.queue = ThreadPoolExecutor(1, "mcp-actions-checks")
        self.process: subprocess.Popen[bytes] | None = None

    def ask(self, question: misfits.Question, schema: bytes, arguments: bytes) -> str | None:
        heading = json.dumps([question.__name__, limits.CHECK_SECONDS, limits.CHECK_BYTES])
        process = self._running()
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            process.stdin.writelines([heading.encode(), b"\n", schema, b"\n", arguments, b"\n"])
            process.stdin.flush()
        if (answer := process.stdout.readline()).endswith(b"\n"):
            complaint: str | None = json.loads(answer)
            return complaint
        self.stop()
        raise Unfinished(
            "checking the arguments against the server's schema did not finish within the limits "
            f"of {limits.CHECK_SECONDS} s and {limits.CHECK_BYTES // limits.MIB} MiB."
        )

    def stop(self) -> None:
        if process := self.process:
            self.process = None
            with suppress(BrokenPipeError), process:  # which closes the pipes, and waits
                process.kill()

    def _running(self) -> "subprocess.Popen[bytes]":
        if self.process is None or self.process.poll() is not None:
            self.stop()
            try:
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-m", misfits.__name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # Ctrl-C is not for it
                )
            except OSError as error:
                raise Unfinished(f"the arguments cannot be checked ({error}).") from error
        return self.process


_helper = _Helper()
_inherited: list[_Helper] = []


def ask(question: misfits.Question, schema: bytes, arguments: bytes) -> "Future[str | None]":
    """The answer to `question`, or `Unfinished`. Both texts are JSON on one line."""
    return _helper.queue.submit(_helper.ask, question, schema, arguments)


def _leave_to_parent() -> None:
    """A forked child must neither talk to its parent's helper nor keep it alive."""
    global _helper
    if (process := _helper.process) and process.stdin:
        # Closing the file object would send what it has buffered, or wait for a lost thread.
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), process.stdin.fileno(), inheritable=False)
        _inherited.append(_helper)
    _helper = _Helper()


atexit.register(lambda: _helper.stop())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
