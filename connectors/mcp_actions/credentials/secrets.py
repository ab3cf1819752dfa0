"""Named secrets, who may use them, and who did."""

from __future__ import annotations

import builtins
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mcp_actions import limits
from mcp_actions.caller import Caller
from mcp_actions.credentials import masking
from mcp_actions.errors import (
    InvalidSettings,
    KeyUnavailable,
    MissingReference,
    NotFound,
    did_you_mean,
)
from mcp_actions.registry.references import STORED_NAME

if TYPE_CHECKING:
    from sqlalchemy import Row

    from mcp_actions.credentials.vault import Vault
    from mcp_actions.store.database import Store

_LONGEST_NAME = 200


@dataclass(frozen=True, slots=True)
class Secret:
    """All but the value."""

    name: str
    projects: tuple[str, ...]
    personas: tuple[str, ...]
    pasted: bool
    """The value was once typed in the open, so it should be replaced."""
    updated_at: float
    last_used: float | None


@dataclass(frozen=True, slots=True)
class Use:
    name: str
    time: float
    server: str | None
    caller: str
    project: str | None
    persona: str | None
    flow_run: str | None


class Secrets:
    """The tables are imported late, so that a server without secrets never loads SQLAlchemy."""

    def __init__(self, store: Store, vault: Vault) -> None:
        self._store = store
        self._vault = vault

    def set(
        self,
        name: str,
        value: str,
        *,
        projects: Sequence[str] | None = None,
        personas: Sequence[str] | None = None,
        pasted: bool = False,
    ) -> Secret:
        """Store or replace a value. Limits that are not given stay as they were.

        The `pasted` mark stays until the value is a different one.
        """
        from mcp_actions.store import secrets as table

        data = _checked(name, value)
        masking.remember(value, lasting=True)
        self._vault.ensure()
        earlier = self._find(name)
        if earlier and earlier.pasted and not pasted:
            with suppress(KeyUnavailable):  # the key is good, so the old value is damaged
                pasted = self._value(earlier) == value
        scope = _scope(projects, personas)
        sealed = self._vault.seal(data, f"secret {name}")
        with self._store.transaction() as connection:
            table.save(connection, name, sealed=sealed, pasted=pasted, **scope)
            return _describe(table.with_last_use(connection, name)[0])

    def limit(self, name: str, *, projects: Sequence[str], personas: Sequence[str]) -> Secret:
        """Replace the limits and keep the value. Needs no key."""
        from mcp_actions.store import secrets as table

        with self._store.transaction() as connection:
            if _is_name(name) and table.change(connection, name, **_scope(projects, personas)):
                return _describe(table.with_last_use(connection, name)[0])
        raise self._not_found(name)

    def get(self, name: str, caller: Caller | None = None) -> str:
        """The value, if its limits let `caller` have it. Records no use."""
        row = self._find(name)
        if row is None:
            raise self._not_found(name)
        if caller and caller.kind == "agent":
            _check_limit(name, "project", row.projects, caller.project)
            _check_limit(name, "persona", row.personas, caller.persona)
        value = self._value(row)
        masking.remember(value, lasting=True)
        return value

    def list(self) -> builtins.list[Secret]:
        """Needs no key."""
        if not self._store.exists():
            return []
        from mcp_actions.store import secrets as table

        with self._store.read() as connection:
            return [_describe(row) for row in table.with_last_use(connection)]

    def remove(self, name: str) -> None:
        """The record of its uses stays."""
        from mcp_actions.store import secrets as table

        with self._store.transaction() as connection:
            removed = _is_name(name) and table.remove(connection, name)
        if not removed:
            raise self._not_found(name)

    def record_uses(self, names: Collection[str], server: str | None, caller: Caller) -> None:
        if not names:
            return
        from mcp_actions.store import secrets as table

        with self._store.transaction() as connection:
            table.record_uses(
                connection,
                names,
                server=server,
                caller=caller.label,
                project=caller.project,
                persona=caller.persona,
                flow_run=caller.flow_run,
            )

    def uses(self, name: str | None = None, *, limit: int = 100) -> builtins.list[Use]:
        """Newest first."""
        from mcp_actions.store import secrets as table

        if name and not _is_name(name):
            raise self._not_found(name)
        with self._store.read() as connection:
            found = [Use(**row._asdict()) for row in table.latest_uses(connection, name, limit)]
        if name and not found and not self._find(name):
            raise self._not_found(name)
        return found

    def _find(self, name: str) -> Row[Any] | None:
        if not (_is_name(name) and self._store.exists()):
            return None
        from mcp_actions.store import secrets as table

        with self._store.read() as connection:
            return table.find(connection, name)

    def _value(self, row: Row[Any]) -> str:
        return self._vault.unseal(row.sealed, f"secret {row.name}").decode()

    def _not_found(self, name: str) -> NotFound:
        hint = did_you_mean(name, (secret.name for secret in self.list()))
        return NotFound(f'There is no secret "{name}" in {self._store.location}.{hint}')


def _is_name(name: str) -> bool:
    return len(name) <= _LONGEST_NAME and re.fullmatch(STORED_NAME, name) is not None


def _checked(name: str, value: str) -> bytes:
    if not _is_name(name):  # not repeated: `NAME=value` is a likely slip
        raise InvalidSettings(
            f"A secret's name is up to {_LONGEST_NAME} letters, digits, '_', '.' and '-'.",
            field="name",
        )
    if not value.strip():
        raise InvalidSettings(f'The value for "{name}" is empty. Nothing was saved.', field="value")
    if re.search("[\0\ud800-\udfff]", value):
        raise InvalidSettings(
            f'The value for "{name}" is not UTF-8 text. Encode it with base64.', field="value"
        )
    data = value.encode()
    if len(data) > limits.SECRET_BYTES:
        raise InvalidSettings(
            f'The value for "{name}" is over the limit of {limits.SECRET_BYTES // limits.MIB} MiB.',
            field="value",
        )
    return data


def _scope(projects: Sequence[str] | None, personas: Sequence[str] | None) -> dict[str, list[str]]:
    given = {"projects": projects, "personas": personas}
    return {kind: sorted(set(names)) for kind, names in given.items() if names is not None}


def _check_limit(name: str, kind: str, allowed: Sequence[str], actual: str | None) -> None:
    if allowed and actual not in allowed:
        raise MissingReference(
            f'The secret "{name}" is limited to {kind} {" or ".join(allowed)}, and this caller '
            + (f"has {kind} {actual}." if actual else f"has no {kind}.")
        )


def _describe(row: Row[Any]) -> Secret:
    scope = tuple(row.projects), tuple(row.personas)
    return Secret(row.name, *scope, row.pasted, row.updated_at, row.last_used)
