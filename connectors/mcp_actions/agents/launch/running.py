"""Running an agent to its end: on this terminal, or headless for a flow."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import FrameType
from typing import IO, Any

from mcp_actions.agents.gateway.garbage import collect_rarely
from mcp_actions.agents.launch.preparing import Launch
from mcp_actions.credentials.masking import mask
from mcp_actions.errors import OutcomeUnknown, SetupError, ToolError
from mcp_actions.loop import WAIT_SLICE

FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
PASSED_ON = (*FROM_KEYBOARD, "SIGTERM", "SIGHUP")
STOP_GRACE = 5.0  # for an agent to end the commands that it started
STDERR_TAIL = 2000


def on_terminal(launch: Launch) -> int:
    """Give the agent our stdin, stdout and stderr, and return its exit status as a shell would."""
    marks = launch.launcher.headless_marks
    attended = os.isatty(0) and os.isatty(1) and not any(a in marks for a in launch.order.args)
    with _Relay().installed() as relay, launch.prepared(attended=attended) as (command, env):
        collect_rarely()  # this process is the agent's gateway from here on
        status = relay.run(command, env)
    return status if status >= 0 else 128 - status


def headless(
    launch: Launch, prompt: str, *, timeout: float | None, check: Callable[[], None]
) -> str:
    """Give the agent `prompt` on stdin, and return what it prints. `check` raises to stop it."""
    agent = launch.caller.name
    # Files, not pipes: a command that the agent left running cannot keep us waiting.
    with (
        launch.prepared(attended=False) as (command, env),
        _text_file(prompt) as task,
        _text_file() as out,
        _text_file() as err,
    ):
        streams = {"stdin": task, "stdout": out, "stderr": err}
        child = _start(command, env=env, cwd=launch.cwd, process_group=0, **streams)
        deadline = None if timeout is None else time.monotonic() + timeout
        try:
            while child.poll() is None:
                if deadline is not None and time.monotonic() > deadline:
                    raise OutcomeUnknown(
                        f"{agent} did not finish within {timeout:g} s and was stopped. What it "
                        "did until then stands: see `mcp-actions log`.",
                        timed_out=True,
                    )
                check()
                time.sleep(WAIT_SLICE)
        finally:
            _stop_group(child)
        out.seek(0)
        err.seek(0)
        answer = out.read()
        if child.returncode:
            tail = mask(err.read().strip() or answer.strip())[-STDERR_TAIL:]
            raise ToolError(f"{agent} ended with status {child.returncode}: {tail}")
        return answer.strip()


class _Relay:
    """Signals end the launch until the agent runs, and are the agent's from then on."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._early: list[int] | None = None

    @contextmanager
    def installed(self) -> Iterator["_Relay"]:
        numbers = [getattr(signal, name) for name in PASSED_ON if hasattr(signal, name)]
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, self._handle) for number in heeded}
        try:
            yield self
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def run(self, command: Sequence[str], env: dict[str, str]) -> int:
        self._early = []
        self._child = _start(command, env=env)
        for number in self._early:
            self._child.send_signal(number)
        return self._child.wait()

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self._early is None:
            raise SystemExit(128 + number)
        if self._child is None:
            self._early.append(number)
        elif not (signal.Signals(number).name in FROM_KEYBOARD and _in_foreground()):
            self._child.send_signal(number)


def _in_foreground() -> bool:
    """Whether the terminal sends Ctrl-C to the agent itself, which must not get it twice."""
    if sys.platform == "win32":  # untested
        return True
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _start(command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(command, **options)
    except OSError as error:
        raise SetupError(
            f"Cannot start {error.filename or command[0]}: {error.strerror}."
        ) from None


def _stop_group(child: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":  # untested
        child.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                child.wait(STOP_GRACE)
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()


@contextmanager
def _text_file(text: str = "") -> Iterator[IO[str]]:
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as file:
        file.write(text)
        file.seek(0)
        yield file
