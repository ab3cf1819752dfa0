"""Work that must not hold up a call, and must still be done before the process ends."""

import atexit
import logging
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar
from weakref import WeakSet

T = TypeVar("T")

logger = logging.getLogger(__name__)

_EXIT_WAIT = 15.0  # seconds; a little over a connection timeout
_RETRY_PAUSE = 2.0
_BATCH_SIZE = 2_000  # keeps each turn at the database short


class Backlog(Generic[T]):
    """Hands items to `handle` in batches, on a thread that lives only while some are waiting.

    A batch that fails is tried again later. Past `capacity`, the oldest items are dropped.
    """

    def __init__(
        self, name: str, handle: Callable[[list[T]], None], *, delay: float, capacity: int
    ) -> None:
        self._name = name
        self._handle = handle
        self._delay = delay
        self._capacity = capacity
        self._start_empty()
        _backlogs.add(self)

    def _start_empty(self) -> None:
        self._waiting: deque[T] = deque(maxlen=self._capacity)
        self._batch: list[T] = []
        self._thread: threading.Thread | None = None
        self._changed = threading.Condition()
        self._hurry = False
        self._rounds = 0
        self._failing = False

    def add(self, item: T) -> None:
        """Never blocks on the work and never raises."""
        self._waiting.append(item)
        if self._thread is None:
            with self._changed:
                self._start()

    def flush(self, timeout: float = _EXIT_WAIT) -> None:
        """Wait until everything added so far has been tried."""
        with self._changed:
            self._start()
            if self._thread is None:
                self._work_off()  # Python 3.12 and later start no threads during shutdown
            else:
                # The round under way may have started before the latest item came.
                goal = self._rounds + 2
                self._hurry = True
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._thread or self._rounds >= goal, timeout)
                self._hurry = False

    def _start(self) -> None:
        if self._thread is None and self._waiting:
            _flush_at_exit()
            thread = threading.Thread(target=self._run, name=self._name, daemon=True)
            with suppress(RuntimeError):
                thread.start()
                self._thread = thread

    def _run(self) -> None:
        while True:
            with self._changed:
                pause = _RETRY_PAUSE if self._failing else self._delay
                self._changed.wait_for(lambda: self._hurry, pause)
            self._work_off()
            with self._changed:
                self._rounds += 1
                self._changed.notify_all()
                # `add` appends and then looks at the thread, so the order here is the reverse.
                self._thread = None
                if not (self._waiting or self._batch):
                    return
                self._thread = threading.current_thread()

    def _work_off(self) -> None:
        left = len(self._batch) + len(self._waiting)
        while left > 0:
            if not self._batch:
                size = min(len(self._waiting), _BATCH_SIZE)
                self._batch = [self._waiting.popleft() for _ in range(size)]
            try:
                self._handle(self._batch)
            except Exception as error:
                if not self._failing:
                    logger.warning(
                        "The %s is behind, and will be tried again: %s", self._name, error
                    )
                self._failing = True
                return
            left -= len(self._batch)
            self._batch, self._failing = [], False


_backlogs: WeakSet[Backlog[Any]] = WeakSet()
_hooked_pid: int | None = None


def _flush_all() -> None:
    for backlog in list(_backlogs):
        backlog.flush()


def _flush_at_exit() -> None:
    """A forked `multiprocessing` worker skips `atexit`, but runs that package's finalizers."""
    global _hooked_pid
    if _hooked_pid != os.getpid() and (util := sys.modules.get("multiprocessing.util")):
        _hooked_pid = os.getpid()
        util.Finalize(None, _flush_all, exitpriority=-100)


def _leave_to_parent() -> None:
    for backlog in _backlogs:
        backlog._start_empty()


atexit.register(_flush_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
