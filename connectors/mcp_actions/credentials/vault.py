"""Encrypts what the database keeps. Nothing is loaded or opened until a value needs it."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cryptography.exceptions import InvalidTag

from mcp_actions.credentials import key_places
from mcp_actions.credentials.ciphers import DataKeys, generation_of, is_for
from mcp_actions.credentials.key_places import Key
from mcp_actions.errors import KeyUnavailable, StoreUnavailable
from mcp_actions.store.database import Store

if TYPE_CHECKING:
    from mcp_actions.store.keys import KeyRecord

_RECHECK_AFTER = 1.0  # seconds for which a process may go on sealing with a rotated key
_DAMAGE = (InvalidTag, IndexError, ValueError)


class Damaged(KeyUnavailable):
    """The key is the right one, and one value does not open with it."""


@dataclass(frozen=True, slots=True)
class _Opened:
    key: Key
    record: KeyRecord
    data_keys: DataKeys


class Vault:
    """Thread-safe without a lock: racing threads agree through the database, as processes do."""

    def __init__(self, store: Store, home: Path) -> None:
        self._store = store
        self._home = home
        self._opened: _Opened | None = None
        self._checked_at = 0.0

    def seal(self, data: bytes, purpose: str) -> bytes:
        """Encrypt `data` so that it opens only for the same `purpose`.

        The first use makes the key, so call this outside a transaction. Once the key has been
        opened this cannot fail, so that an answer or a token already received is never lost.
        """
        return self._for_writing().seal(data, purpose)

    def unseal(self, sealed: bytes, purpose: str) -> bytes:
        opened = self._opened
        if opened is None or generation_of(sealed) >= len(opened.data_keys.generations):
            opened = self._open()
        if opened and is_for(sealed, purpose):
            with suppress(*_DAMAGE):
                return opened.data_keys.unseal(sealed)
        raise Damaged(
            f'The stored value for "{purpose}" cannot be decrypted: it is damaged, or was copied '
            "from elsewhere. Restore the database from a backup, or store the value again."
        )

    def digest(self, data: bytes) -> str:
        """A keyed hash, for comparing values without revealing them. Rotation keeps it."""
        return self._for_writing().digest(data)

    def check(self) -> Key | None:
        """The database's key, or None if it has none yet. Creates nothing."""
        opened = self._open()
        return opened.key if opened else None

    def ensure(self) -> Key:
        """The database's key, made now if it has none."""
        return self._open_or_create().key

    def rotate(self) -> int:
        """Change to a new key and encrypt every value anew. Returns how many there are.

        The key is saved before one transaction makes the change, so a crash leaves the database
        whole under one key or the other.
        """
        from mcp_actions.store import keys

        old = self._open_or_create()
        # A file stays a file: jobs that read it may have no keyring.
        key = key_places.new_key(self._home, try_keyring=old.key.place != "file")
        new = _bind(key, old.data_keys.rotated())

        def reseal(sealed: bytes) -> bytes:
            with suppress(*_DAMAGE):
                return new.data_keys.reseal(sealed)
            return sealed  # one damaged value must not keep the rest under a leaked key

        with self._store.transaction() as connection:
            if not keys.replace(connection, old.record, new.record):
                key_places.discard(self._home, key)
                raise KeyUnavailable(
                    "Another process has just rotated the key, so this one did not."
                )
            count = keys.rewrite_sealed(connection, reseal)
        self._opened = new
        return count

    def _for_writing(self) -> DataKeys:
        opened = self._opened or self._open_or_create()
        if time.monotonic() - self._checked_at > _RECHECK_AFTER:
            # Failing that, the old data key will do: the new key opens it too.
            with suppress(KeyUnavailable, StoreUnavailable):
                opened = self._open() or opened
            self._checked_at = time.monotonic()
        return opened.data_keys

    def _open(self) -> _Opened | None:
        if not self._store.exists():
            return None
        from mcp_actions.store import keys

        with self._store.read() as connection:
            record = keys.current(connection)
        if record is None:
            return None
        if self._opened is None or self._opened.record != record:
            key = key_places.find_key(self._home, record.fingerprint, record.kept_in)
            try:
                self._opened = _Opened(key, record, DataKeys.unwrap(record.data_keys, key.text))
            except _DAMAGE:
                raise KeyUnavailable(
                    "The database's record of its key is damaged. Restore it from a backup."
                ) from None
        self._checked_at = time.monotonic()
        return self._opened

    def _open_or_create(self) -> _Opened:
        from mcp_actions.store import keys

        while (opened := self._open()) is None:
            first = _bind(key_places.first_key(self._home), DataKeys.generate())
            with self._store.transaction() as connection:
                created = keys.create(connection, first.record)
            if created:
                self._opened = first
            else:
                key_places.discard(self._home, first.key)
        return opened


def _bind(key: Key, data_keys: DataKeys) -> _Opened:
    from mcp_actions.store.keys import KeyRecord

    return _Opened(key, KeyRecord(key.fingerprint, key.place, data_keys.wrap(key.text)), data_keys)
