"""API tokens: each one fixes who its bearer is, for the REST API and for MCP over HTTP."""

import asyncio
import hashlib
import secrets
import time
from dataclasses import asdict, dataclass

from mcp_actions import policy
from mcp_actions.caller import Audience, Caller, Context
from mcp_actions.errors import NameInUse, NotFound, did_you_mean
from mcp_actions.registry.base import Record, parse
from mcp_actions.registry.records import Label
from mcp_actions.store import tokens as stored
from mcp_actions.workspace import Workspace

PREFIX = "mcpa_"  # lets secret scanners know one

TRUSTED_FOR = 0.9  # seconds; a revoked token must stop working within one
RELOAD_AFTER = 0.4  # early enough that a busy server never waits for the database


@dataclass(frozen=True, kw_only=True)
class Grant:
    """What a token's bearer is and may do."""

    admin: bool = False
    audience: Audience = "interactive"
    context: Context = "http"
    persona: str | None = None
    project: str | None = None
    locked_down: bool = False
    no_ask: bool = False

    @property
    def text(self) -> str:
        words = [
            self.admin and "admin",
            f"{self.audience} agent",
            f"{self.context} context",
            self.persona and f"persona {self.persona}",
            self.project and f"project {self.project}",
            self.locked_down and "locked down",
            self.no_ask and "never asks",
        ]
        return ", ".join(word for word in words if word)


@dataclass(frozen=True)
class Token:
    name: str
    grant: Grant
    created_at: float


class _Named(Record):
    name: Label


def create(ws: Workspace, caller: Caller, name: str, grant: Grant) -> str:
    """Make a token and return its value, which cannot be read again."""
    caller.require_admin()
    parse(_Named, {"name": name})
    policy.check_caller(ws.registry, Caller(**asdict(grant)))
    value = PREFIX + secrets.token_urlsafe(32)
    token = stored.StoredToken(name, _digest(value), asdict(grant), time.time())
    if not stored.add(ws.store, token):
        raise NameInUse(f'There is already a token "{name}". Revoke it, or choose another name.')
    return value


def list_tokens(ws: Workspace, caller: Caller) -> list[Token]:
    caller.require_admin()
    return [Token(row.name, Grant(**row.caller), row.created_at) for row in stored.every(ws.store)]


def revoke(ws: Workspace, caller: Caller, name: str) -> None:
    caller.require_admin()
    if not stored.remove(ws.store, name):
        names = [row.name for row in stored.every(ws.store)]
        hint = did_you_mean(name, names) or " See `mcp-actions token list`."
        raise NotFound(f'There is no token "{name}".{hint}')


class Verifier:
    """Tells whose a token is from a copy of the table, reloaded beside the requests that use it.

    For one event loop. When the database cannot be read it raises, and trusts no old copy.
    """

    def __init__(self, ws: Workspace) -> None:
        self._ws = ws
        self._callers: dict[str, Caller] = {}
        self._as_of = float("-inf")
        self._reloading: asyncio.Task[None] | None = None

    async def caller(self, token: str) -> Caller | None:
        """The agent that `token` stands for, or `None` if it is unknown or revoked."""
        digest = _digest(token)
        now = time.monotonic()
        # An unknown token may have been created a moment ago.
        needed = now - TRUSTED_FOR if digest in self._callers else now
        while self._as_of < needed:
            await asyncio.shield(self._reload())
        if now - self._as_of > RELOAD_AFTER:
            self._reload()
        return self._callers.get(digest)

    def _reload(self) -> asyncio.Task[None]:
        if self._reloading is None or self._reloading.done():
            self._reloading = asyncio.create_task(self._load())
            # Nobody awaits an early reload. If the failure lasts, the next one reports it.
            self._reloading.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._reloading

    async def _load(self) -> None:
        started = time.monotonic()
        rows = await asyncio.to_thread(stored.every, self._ws.store)
        self._callers = {
            row.digest: Caller(
                name=row.name, session=f"token:{row.name}:{row.created_at}", **row.caller
            )
            for row in rows
        }
        self._as_of = started


def _digest(token: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would only slow each request.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
