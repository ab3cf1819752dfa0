"""The sign-ins of all servers."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcp_actions.credentials import urls
from mcp_actions.credentials.oauth.standing import Standing, entry_of, records_of
from mcp_actions.errors import SignInRequired
from mcp_actions.registry import references
from mcp_actions.registry.server import Server
from mcp_actions.store.sign_in_record import SignIn, Status

if TYPE_CHECKING:
    from aiohttp import ClientMiddlewareType

    from mcp_actions.credentials.oauth.grant import Grant
    from mcp_actions.credentials.vault import Vault
    from mcp_actions.store.database import Store
    from mcp_actions.store.inbox import Inbox


@dataclass(frozen=True, slots=True)
class SignInState:
    status: Status
    account: str | None = None
    text: str = ""
    """As a list shows it. Empty where no sign-in is needed."""
    reason: str | None = None
    """Why it failed."""


def has_own_credential(server: Server) -> bool:
    """Whether an `Authorization` header, or a password in the URL, stands in for a sign-in."""
    in_header = any(name.lower() == "authorization" for name in server.headers)
    return not server.oauth and (in_header or bool(re.match(r"\w+://[^/?#]*@", server.url or "")))


class SignIns:
    """All methods block. `filled` is `server` with its references filled in."""

    def __init__(self, store: Store, vault: Callable[[], Vault], inbox: Callable[[], Inbox]):
        self._store = store
        self._vault = vault
        self._inbox = inbox

    def state(self, server: Server) -> SignInState:
        """What is known without the network and without the key."""
        if server.url is None or has_own_credential(server):
            return SignInState("not_needed")
        record = self._likely_record(server, server.url)
        if record.status == "failed":
            return SignInState("failed", record.account, "Sign-in failed", record.reason)
        if record.status == "signed_in":
            text = f"Signed in as {record.account}" if record.account else "Signed in"
            return SignInState("signed_in", record.account, text)
        if server.oauth and server.oauth.unattended:
            return SignInState("signed_in", text="Machine account")
        if server.oauth or record.status == "signed_out":
            return SignInState("signed_out", text="Not signed in")
        return SignInState("not_needed")

    def auth(self, server: Server, filled: Server) -> ClientMiddlewareType | None:
        """What signs this server's requests, also if it has no sign-in yet. Never interactive."""
        if server.url is None or has_own_credential(filled):
            return None
        from mcp_actions.credentials.oauth.bearer import Bearer

        return Bearer(self._standing(server, filled), lambda: self.grant(server, filled))

    def challenged(self, server: Server) -> SignInRequired:
        """The error for a 401 from a server for which `auth` gave `None`."""
        return SignInRequired(
            f"{server.name} refused the credential in its Authorization header or URL (HTTP 401). "
            f"Correct it, or remove it and run `mcp-actions login {server.name}`.",
            server=server.name,
        )

    def grant(self, server: Server, filled: Server) -> Grant:
        from mcp_actions.credentials.oauth.grant import Grant
        from mcp_actions.credentials.oauth.sealed_store import SealedStore

        standing = self._standing(server, filled)
        return Grant(standing, filled, SealedStore(self._store, self._vault(), server))

    def known(self, server: Server) -> bool:
        """Whether anything was ever recorded for this name and URL."""
        return bool(records_of(self._store, server))

    def started_for(self, state: str) -> str | None:
        """The name of the server whose unfinished sign-in has this `state` parameter."""
        from mcp_actions.credentials.oauth.sealed_store import server_awaiting

        return server_awaiting(self._store, state)

    def _standing(self, server: Server, filled: Server) -> Standing:
        return Standing(self._store, self._inbox, server, filled.url or "")

    def _likely_record(self, server: Server, url: str) -> SignIn:
        """Where only a secret could tell which address `url` stands for, the most hopeful."""
        if all(ref.source == "env" and os.environ.get(ref.name) for ref in references.find(url)):
            with suppress(urls.Misfit):  # connecting says what is wrong with it
                address = urls.fill(url, lambda ref: os.environ[ref.name])
                return Standing(self._store, self._inbox, server, address).read()
        records = [*records_of(self._store, server), SignIn("", entry_of(server))]
        return next((record for record in records if record.status == "signed_in"), records[0])
