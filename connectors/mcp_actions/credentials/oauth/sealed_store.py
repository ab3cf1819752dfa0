"""The SDK's `OAuthStore`, in our database and sealed by the vault."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from mcp.client.oauth import StoreKey

from mcp_actions.credentials import masking
from mcp_actions.credentials.oauth.standing import digest, entry_of
from mcp_actions.credentials.vault import Damaged, Vault
from mcp_actions.files import Json
from mcp_actions.registry.server import Server
from mcp_actions.store import grants
from mcp_actions.store.database import Store
from mcp_actions.store.presence import Presence

_CREDENTIALS = (
    "access_token",
    "refresh_token",
    "id_token",
    "client_secret",
    "code_verifier",
    "registration_access_token",
)
_AWAITING_SECONDS = 3600  # as long as the SDK remembers an unfinished sign-in


class SealedStore:
    """One server's part of the store. Its coroutines block: they only ever run in an errand.

    A value that the key does not open is an error, never a missing value to write over.

    The SDK keeps a lease inside the tokens that it is renewing, and others wait 75 s for it to
    lapse. Here a lease also ends with the process that took it.
    """

    def __init__(self, store: Store, vault: Vault, server: Server) -> None:
        self._store = store
        self._vault = vault
        self._name = server.name
        self._entry = entry_of(server)
        self._presence = Presence(store)
        self._lease: str | None = None
        self._held = ExitStack()

    @contextmanager
    def renewing(self) -> Iterator[None]:
        """Goes round whatever may renew tokens, so that no sign of life is left behind."""
        with self._held:
            yield

    async def get(self, key: StoreKey, /) -> str | None:
        row = grants.get(self._store, str(key))
        if row is None:
            return None
        value = self._open(row)
        lease = _lease_in(key, value)
        if lease is None or lease == self._lease or not self._presence.has_left(lease):
            return value
        freed = json.dumps({**json.loads(value), "lock": None})
        ttl = row.expires_at and row.expires_at - time.time()
        grants.swap(self._store, row, self._seal(row.key, freed), ttl)
        return await self.get(key)

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        row = grants.get(self._store, str(key))
        if (self._open(row) if row else None) != expected:
            return False
        lease = _lease_in(key, value)
        if lease and lease not in (self._lease, _lease_in(key, expected)):
            self._held.close()  # an earlier attempt at the lease lost its race
            self._held.enter_context(self._presence.hold(lease))
            self._lease = lease
        sealed = None if value is None else self._seal(str(key), value)
        if row:
            return grants.swap(self._store, row, sealed, ttl)
        return not sealed or grants.add(self._store, str(key), self._entry, self._name, sealed, ttl)

    def await_callback(self, state: str) -> None:
        """Let `server_awaiting` find this server, in any process."""
        key = _awaiting_key(state)
        sealed = self._seal(key, "{}")
        grants.add(self._store, key, self._entry, self._name, sealed, _AWAITING_SECONDS)

    def addresses(self) -> set[str]:
        """The addresses for which tokens are held: several, if a reference in the URL changed."""
        values = []
        for row in grants.values_of(self._store, self._entry):
            with suppress(Damaged):  # it cannot be revoked, but must not keep `logout` from working
                values.append(json.loads(self._open(row)))
        return {value["context"]["server_url"] for value in values if value.get("tokens")}

    def forget(self) -> None:
        grants.forget(self._store, self._entry)

    def _seal(self, key: str, value: str) -> bytes:
        _remember(value)
        return self._vault.seal(value.encode(), f"grant:{key}")

    def _open(self, row: grants.Value) -> str:
        try:
            value = self._vault.unseal(row.value, f"grant:{row.key}").decode()
        except Damaged:
            raise Damaged(
                f"The stored sign-in to {self._name} is damaged. Run "
                f"`mcp-actions logout {self._name}`, then sign in again.",
                server=self._name,
            ) from None
        _remember(value)
        return value


def server_awaiting(store: Store, state: str) -> str | None:
    row = grants.get(store, _awaiting_key(state))
    return row.server if row else None


def _lease_in(key: StoreKey, value: str | None) -> str | None:
    """The id of the lease on these tokens. One on a code exchange is not worth taking over."""
    if value is None or key.kind not in ("tokens", "grant_tokens"):
        return None
    lease = json.loads(value).get("lock")
    return lease["id"] if lease else None


def _awaiting_key(state: str) -> str:
    return f"awaiting/{digest(state)}"


def _remember(value: str) -> None:
    def visit(members: Json) -> None:
        for name in _CREDENTIALS:
            if isinstance(members.get(name), str):
                masking.remember(members[name])

    json.loads(value, object_hook=visit)
