"""Where one sign-in stands, and the inbox item that follows it. None of this needs the key."""

from __future__ import annotations

import hashlib
import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from mcp_actions.errors import SignInRequired
from mcp_actions.registry import references
from mcp_actions.registry.server import Server
from mcp_actions.store.sign_in_record import SignIn, Status

if TYPE_CHECKING:
    from mcp_actions.store.database import Store
    from mcp_actions.store.inbox import Inbox


def digest(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def entry_of(server: Server) -> str:
    return digest(server.name, server.url)


def records_of(store: Store, server: Server) -> list[SignIn]:
    """One for each address that the server's URL has stood for, the latest first."""
    records = (SignIn(**row) for row in store.rows("sign_ins", entry=entry_of(server)))
    return sorted(records, key=lambda record: -record.changed_at)


def challenge_of(record: SignIn) -> dict[str, str]:
    return dict(json.loads(record.challenge or "{}"))


class Standing:
    """Of `server` at `address`, which is its URL with the references filled in.

    Each method that reports a failure takes the record that was `seen` before the attempt, and
    changes nothing if a person has signed in or out since.
    """

    def __init__(
        self, store: Store, inbox: Callable[[], Inbox], server: Server, address: str
    ) -> None:
        self._store = store
        self._inbox = inbox
        self.server = server
        self.blank = SignIn(digest(server.name, server.url, address), entry_of(server))
        self._command = f"`mcp-actions login {server.name}`"

    def read(self) -> SignIn:
        records = records_of(self._store, self.server)
        return next((record for record in records if record.id == self.blank.id), self.blank)

    def has_grant(self, record: SignIn) -> bool:
        oauth = self.server.oauth
        return record.status in ("signed_in", "failed") or bool(oauth and oauth.unattended)

    def sign_in(self, account: str | None, issuer: str) -> None:
        self._begin_anew(self.blank, "signed_in", account, issuer)

    def sign_out(self) -> None:
        """At every address that the URL has stood for."""
        for record in records_of(self._store, self.server):
            self._begin_anew(record, "signed_out", None, None)

    def accepted(self, seen: SignIn) -> SignIn:
        """The server took a request, so the last refusal no longer holds."""
        status: Status = "signed_in" if self.has_grant(seen) else "not_needed"
        if self._note(seen, status=status, reason=None) and seen.status == "failed":
            self._inbox().clear("sign_in", self._item)
        return replace(seen, status=status, reason=None)

    def missing(self, seen: SignIn, challenge: Mapping[str, str] | None = None) -> SignInRequired:
        """Nobody has signed in. `challenge` is what the server asked for, if it was asked."""
        if challenge is not None:
            self._note(seen, status="signed_out", challenge=self._worth_keeping(challenge))
        others = (record for record in records_of(self._store, self.server) if record.id != seen.id)
        moved = any(record.status == "signed_in" for record in others)
        why = ": its URL now stands for another address than when you signed in" if moved else ""
        message = f"{self.server.name} needs a sign-in{why}. Run {self._command}."
        if self.server.headers and not self.server.oauth:
            message += " If it takes a key instead, check its headers."
        return self._error(message)

    def rejected(self, seen: SignIn, reason: str) -> SignInRequired:
        if seen.reason and seen.reason.startswith(reason.partition(". ")[0].rstrip(".")):
            reason = seen.reason  # the SDK repeats a refusal without the provider's own words
        message = f"The sign-in to {self.server.name} failed. {reason} Run {self._command}."
        if self._note(seen, status="failed", reason=reason):
            self._ask_again(message)
        return self._error(message)

    def lacks_scopes(self, seen: SignIn, challenge: Mapping[str, str]) -> SignInRequired:
        """The sign-in stands, since other tools work. The next login asks for more."""
        wanted = challenge.get("scope", "")[:1000]
        problem = f"{self.server.name} wants more permissions for this ({wanted or 'unnamed'})."
        oauth = self.server.oauth
        if oauth and (oauth.scopes or oauth.unattended):  # a server never widens what a person set
            return self._error(f"{problem} Add them to `oauth.scopes`, then run {self._command}.")
        scopes = dict.fromkeys(f"{challenge_of(seen).get('scope', '')} {wanted}".split())
        message = f"{problem} Run {self._command} to grant them."
        if self._note(
            seen, challenge=self._worth_keeping({**challenge, "scope": " ".join(scopes)})
        ):
            self._ask_again(message)
        return self._error(message)

    @property
    def _item(self) -> str:
        # By name alone, so that a login also clears it after the URL was corrected.
        return self.server.name

    def _worth_keeping(self, challenge: Mapping[str, str]) -> str:
        kept = ["error", "scope"]
        if not references.find(self.server.url or ""):  # or it could repeat a secret in the URL
            kept.append("resource_metadata")
        return json.dumps({name: challenge[name] for name in kept if name in challenge})

    def _begin_anew(
        self, record: SignIn, status: Status, account: str | None, issuer: str | None
    ) -> None:
        from mcp_actions.store import grants

        grants.note(
            self._store,
            record,
            overrule=True,
            status=status,
            login=secrets.token_hex(8),
            account=account,
            issuer=issuer,
            reason=None,
            challenge=None,
        )
        self._inbox().clear("sign_in", self._item)

    def _note(self, seen: SignIn, **changes: str | None) -> bool:
        from mcp_actions.store import grants

        return grants.note(self._store, seen, overrule=False, **changes)

    def _ask_again(self, detail: str) -> None:
        name = self.server.name
        self._inbox().post(
            "sign_in", self._item, f"Sign in to {name} again", detail=detail, server=name
        )

    def _error(self, message: str) -> SignInRequired:
        return SignInRequired(message, server=self.server.name)
