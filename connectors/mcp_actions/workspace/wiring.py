"""One object that holds a workspace's registry, store, credentials and connections."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from mcp_actions.home import home
from mcp_actions.registry.file import LOCATION, RegistryFile
from mcp_actions.registry.records import Registry

if TYPE_CHECKING:
    from mcp_actions.calls.approvals import Approvals
    from mcp_actions.calls.journal import Journal
    from mcp_actions.calls.path import Calls
    from mcp_actions.credentials.oauth.sign_ins import SignIns
    from mcp_actions.credentials.references import References
    from mcp_actions.credentials.secrets import Secrets
    from mcp_actions.credentials.vault import Vault
    from mcp_actions.listings.listings import Listings
    from mcp_actions.store.call_log import CallLog
    from mcp_actions.store.database import Store
    from mcp_actions.store.inbox import Inbox
    from mcp_actions.upstream.pool import Pool

T = TypeVar("T")


def _part(build: Callable[[Workspace], T]) -> cached_property[T]:
    """A part built on first use, once, even when threads race for it."""

    def once(workspace: Workspace) -> T:
        with workspace._building:
            parts: dict[str, Any] = vars(workspace)
            if build.__name__ not in parts:
                parts[build.__name__] = build(workspace)
            part: T = parts[build.__name__]
            return part

    return cached_property(once)


class Workspace:
    """Each part is imported when first used, so a command pays only for what it needs.

    No constructor opens anything.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.home = home()
        self.registry_file = RegistryFile(root / LOCATION)
        self._building = threading.RLock()

    @property
    def registry(self) -> Registry:
        """As the file stands now."""
        return self.registry_file.current()

    @_part
    def store(self) -> Store:
        from mcp_actions.store.database import Store

        return Store(self.home, os.environ.get("MCP_ACTIONS_DATABASE_URL"))

    @_part
    def vault(self) -> Vault:
        from mcp_actions.credentials.vault import Vault

        return Vault(self.store, self.home)

    @_part
    def secrets(self) -> Secrets:
        from mcp_actions.credentials.secrets import Secrets

        return Secrets(self.store, self.vault)

    @_part
    def references(self) -> References:
        from mcp_actions.credentials.references import References

        return References(self.secrets)

    @_part
    def inbox(self) -> Inbox:
        from mcp_actions.credentials.notifier import Notifier
        from mcp_actions.store.inbox import Inbox

        notifier = Notifier(lambda: self.registry.inbox.notify, self.references)
        return Inbox(self.store, on_new=notifier.announce)

    @_part
    def sign_ins(self) -> SignIns:
        from mcp_actions.credentials.oauth.sign_ins import SignIns

        return SignIns(self.store, lambda: self.vault, lambda: self.inbox)

    @_part
    def call_log(self) -> CallLog:
        from mcp_actions.store.call_log import CallLog

        return CallLog(self.store, keep_days=lambda: self.registry.retention.log_days)

    @_part
    def listings(self) -> Listings:
        from mcp_actions.listings.listings import Listings

        return Listings(self.root, self.store)

    @_part
    def pool(self) -> Pool:
        from mcp_actions.upstream.pool import Pool

        return Pool(self.root, self.references, self.sign_ins, self.registry_file.current)

    @_part
    def approvals(self) -> Approvals:
        from mcp_actions.calls.approvals import Approvals

        return Approvals(self.inbox, self.vault, self.root, settings=lambda: self.registry.inbox)

    @_part
    def journal(self) -> Journal:
        from mcp_actions.calls.journal import Journal

        return Journal(
            self.store,
            self.inbox,
            self.vault,
            keep_days=lambda: self.registry.retention.journal_days,
        )

    @_part
    def calls(self) -> Calls:
        from mcp_actions.calls.path import Calls

        return Calls(
            self.registry_file, self.listings, self.pool, self.call_log, lambda: self.journal
        )
