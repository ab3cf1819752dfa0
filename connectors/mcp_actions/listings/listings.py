"""A workspace's listings: pinned in its catalog folder, and seen in the store."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from mcp_actions.errors import InvalidSettings
from mcp_actions.files import Watched
from mcp_actions.listings import pinned_file
from mcp_actions.listings.records import Listing, Pinned, Seen

if TYPE_CHECKING:
    from mcp_actions.registry.server import Server
    from mcp_actions.store.database import Store


class Listings:
    """Blocking and thread-safe. Only the methods for seen listings touch the store."""

    def __init__(self, root: Path, store: Store) -> None:
        self._root = root
        self._drafts = os.fspath(root / pinned_file.DRAFTS)
        self._store = store
        self._pinned: dict[tuple[str, Path | None], Watched[Pinned]] = {}
        self._seen: dict[str, Seen] = {}

    def pinned(self, name: str) -> Pinned | None:
        """The listing that belongs to the server's module, also in the middle of a change.

        The same object until the file changes. A damaged file raises `InvalidSettings`.
        """
        if os.access(self._drafts, os.F_OK):
            with suppress(OSError):  # none is waiting, or it has just been renamed
                module = pinned_file.module_path(self._root, name).read_bytes()
                return self._read(name, pinned_file.waiting_path(self._root, name, module))
        try:
            return self._read(name)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise InvalidSettings(f"Cannot read {error.filename}: {error.strerror}.") from error

    def seen(self, server: Server) -> Seen | None:
        """What the server last listed. `.listing` is the same object until it is listed again."""
        from mcp_actions.store import seen

        source = _source(server)
        known = self._seen.get(source)
        row = seen.read(self._store, source, known.listed_at if known else None)
        if row is None:
            return None
        if row.listing is not None:
            listing = Listing.from_json(orjson.loads(row.listing))
        else:
            listing = known.listing if known and row.listed_at else Listing()
        self._seen[source] = current = Seen(listing, row.listed_at, row.error)
        return current

    def record_seen(self, server: Server, listing: Listing) -> None:
        from mcp_actions.listings.scrubbing import storable
        from mcp_actions.store import seen

        data = orjson.dumps(storable(listing).to_json())
        seen.record(self._store, _source(server), server.name, data)

    def record_failure(self, server: Server, message: str) -> None:
        """Mark the seen listing stale. It stays as it is."""
        from mcp_actions.credentials.masking import mask
        from mcp_actions.store import seen

        seen.record_failure(self._store, _source(server), server.name, mask(message))

    def forget_seen(self, name: str) -> None:
        from mcp_actions.store import seen

        seen.forget(self._store, name)

    def _read(self, name: str, waiting: Path | None = None) -> Pinned:
        watched = self._pinned.get((name, waiting)) or Watched(
            waiting or pinned_file.path(self._root, name), lambda data: pinned_file.load(data, name)
        )
        pinned = watched.get()
        self._pinned[name, waiting] = watched
        return pinned


def _source(server: Server) -> str:
    """Workspaces share a store, so a name alone does not say which server a listing is from."""
    settings = server.model_dump(
        include={"name", "command", "args", "env", "cwd", "url", "headers"}
    )
    return hashlib.sha256(orjson.dumps(settings, option=orjson.OPT_SORT_KEYS)).hexdigest()
