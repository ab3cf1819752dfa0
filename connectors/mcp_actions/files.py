"""Files that other processes read and write at the same time."""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from mcp_actions.errors import SetupError

T = TypeVar("T")
Json = dict[str, Any]

LOCK_WAIT = 120.0  # long enough for another process to generate a large catalog
CLOCK_TICK_NS = 20_000_000  # two saves within one tick of the file clock get the same time


def write_atomically(
    path: Path, data: bytes, *, mode: int | None = None, only_if: Callable[[], bool] | None = None
) -> bool:
    """Replace a file so that a reader, a crash or a full disk sees the old bytes or the new.

    The file keeps its permissions unless `mode` is given. `only_if` is asked at the last moment;
    when it says no, nothing changes and the answer is False.
    """
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        if mode is None and path.exists():
            mode = path.stat().st_mode & 0o777
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode or 0o666)
        with os.fdopen(descriptor, "wb") as file:
            if mode:
                draft.chmod(mode)  # the umask has narrowed it
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if only_if and not only_if():
            return False
        draft.replace(path)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}. It is unchanged.") from error
    finally:
        with suppress(OSError):  # renamed, or never made
            draft.unlink()
    # Or a power cut could lose a new key and keep what was encrypted with it.
    with suppress(OSError):  # not every system can
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    return True


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other threads and processes of ours from changing `path`. Not re-entrant."""
    import filelock

    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=LOCK_WAIT)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise SetupError(f"Another process is still changing {path}. Try again.") from error
    except OSError as error:
        raise SetupError(f"Cannot change {path}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


class Watched(Generic[T]):
    """A parsed file that is always current, at the price of one `stat` per look."""

    def __init__(self, path: Path, parse: Callable[[bytes], T], most_bytes: int = -1) -> None:
        self.path = path
        self._location = os.fspath(path)
        self._parse = parse
        self._most_bytes = most_bytes
        self._known: tuple[object, bytes, T] | None = None

    def get(self) -> T:
        """The same object until the bytes change. Raises what reading or parsing raises."""
        stat = os.stat(self._location)  # noqa: PTH116 - on every call's path
        stamp = (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino)
        known = self._known
        if known and known[0] == stamp:
            return known[2]
        settled = abs(time.time_ns() - stat.st_ctime_ns) > CLOCK_TICK_NS
        with self.path.open("rb") as file:
            data = file.read(self._most_bytes)
        value = known[2] if known and known[1] == data else self._parse(data)
        self._known = (stamp if settled else None, data, value)
        return value
