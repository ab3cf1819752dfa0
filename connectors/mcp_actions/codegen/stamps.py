"""Notes that a generator turned a listing into certain files, so that it need not do so again.

A note holds only while the generator's source, the listing and the files are byte for byte the
same. Notes are a cache: one that is lost, torn or not written costs time and nothing else.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import orjson

from mcp_actions.errors import SetupError
from mcp_actions.home import ensure_home


class Stamp:
    """`files` are a server's listing, module and stub."""

    def __init__(self, folder: Path, listing: Path) -> None:
        self._path = folder / f"{_digest([os.fsencode(listing)])}.json"

    def recall(self, files: list[bytes]) -> dict[str, str] | None:
        """The tools that were loosened, if `files` are known to be what would be generated."""
        with suppress(OSError, ValueError):
            digest, loosened = orjson.loads(self._path.read_bytes())
            if digest == _covering(files):
                return dict(loosened)
        return None

    def keep(self, files: list[bytes], loosened: dict[str, str]) -> None:
        with suppress(SetupError, OSError):
            ensure_home(self._path.parents[1])
            self._path.parent.mkdir(exist_ok=True)
            self._path.write_bytes(orjson.dumps([_covering(files), loosened]))


def _covering(files: list[bytes]) -> str:
    return _digest([_generator().encode(), *files])


@cache
def _generator() -> str:
    package = Path(__file__).parents[1]
    patterns = ("codegen/*.py", "listings/*.py", "limits.py")
    sources = [path.read_bytes() for pattern in patterns for path in sorted(package.glob(pattern))]
    return _digest([*sources, version("jsonschema-rs").encode()])


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()
