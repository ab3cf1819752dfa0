"""Puts the access token on requests. While the token is good, that is all a request costs."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import httpx2

from mcp_actions.credentials import echoes
from mcp_actions.credentials.oauth import errand
from mcp_actions.credentials.oauth.standing import Standing
from mcp_actions.errors import StoreUnavailable

if TYPE_CHECKING:
    from aiohttp import ClientHandlerType, ClientRequest, ClientResponse
    from mcp.client.oauth import Challenge, Tokens

    from mcp_actions.credentials.oauth.grant import Grant
    from mcp_actions.store.sign_in_record import SignIn

RECHECK_AFTER = 1.0  # seconds for which a login or logout in another process may go unnoticed
RECHECK_IN_OUTAGE = 30.0  # a database that is down can take seconds to say so


class Bearer:
    """An aiohttp middleware for one connection, on one event loop. Building it blocks.

    Whatever it raises itself, the server has not run the request.
    """

    def __init__(self, standing: Standing, grant: Callable[[], Grant]) -> None:
        self._standing = standing
        self._grant = grant
        self._tokens: Tokens | None = None
        self._renewing = asyncio.Lock()
        self._record = standing.blank
        with suppress(StoreUnavailable):  # a server with no sign-in works without the database
            self._record = standing.read()
        wanted = standing.server.oauth or standing.has_grant(self._record)
        self._recheck_at = 0.0 if wanted else math.inf

    async def __call__(self, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        if request.method == "DELETE":  # ends a session, often at exit, when no thread can start
            return await send(self._signed(request))
        if self._is_due():
            await self._bring_up_to_date()
        sent, before = self._tokens, self._record
        response = await send(self._signed(request))
        if challenge := _challenge(response):
            if request.method == "GET" and "mcp-session-id" in request.headers and not sent:
                return response  # only the optional stream of notifications is closed to strangers
            # Twice, because the first may be another process's token, which has ended as well.
            for _ in range(1 if challenge.insufficient_scope else 2):
                response.release()
                await self._replace(sent, challenge)
                sent = self._tokens
                response = await send(self._signed(request))
                if not (challenge := _challenge(response)):
                    break
            else:
                response.release()
                await asyncio.to_thread(self._give_up, challenge)
        if _disproves(before, request) and response.status < 300:
            with suppress(StoreUnavailable):  # the request has run, so nothing may fail it now
                after = await asyncio.to_thread(self._standing.accepted, before)
                if self._record.login == before.login:
                    self._record = after
        return response

    def _signed(self, request: ClientRequest) -> ClientRequest:
        if self._tokens:
            request.headers["Authorization"] = f"Bearer {self._tokens.access_token}"
        return request

    def _is_due(self) -> bool:
        # The monotonic clock stands still while a laptop sleeps; a token's expiry does not.
        return time.monotonic() >= self._recheck_at or bool(self._tokens and self._tokens.expired)

    async def _bring_up_to_date(self) -> None:
        async with self._renewing:
            if not self._is_due():
                return
            login = self._record.login
            try:
                self._record = await asyncio.to_thread(self._standing.read)
                if self._record.login != login:
                    self._tokens = None
                if self._tokens and not self._tokens.expires_soon:
                    self._recheck_at = time.monotonic() + RECHECK_AFTER
                else:
                    await self._fetch(None, None)
            except StoreUnavailable:
                if not self._tokens or self._tokens.expired:
                    raise
                self._recheck_at = time.monotonic() + RECHECK_IN_OUTAGE

    async def _replace(self, sent: Tokens | None, challenge: Challenge) -> None:
        async with self._renewing:
            if self._tokens in (sent, None):  # else another request already has
                self._record = await asyncio.to_thread(self._standing.read)
                self._tokens = None
                await self._fetch(sent, challenge)

    async def _fetch(self, refused: Tokens | None, challenge: Challenge | None) -> None:
        record = self._record
        if self._standing.has_grant(record):
            # Meanwhile, other requests go on with a token that is only about to expire.
            self._recheck_at = math.inf if self._tokens else 0.0
            try:
                self._tokens = await errand.wait(
                    lambda: self._grant().tokens(record, refused, challenge)
                )
            finally:
                self._recheck_at = 0.0
            echoes.expect(self._standing.server.name, self._tokens.access_token, lasting=False)
            self._recheck_at = time.monotonic() + RECHECK_AFTER
            return
        self._tokens, self._recheck_at = None, 0.0
        if challenge or self._standing.server.oauth:
            asked = challenge.params if challenge else None
            raise await asyncio.to_thread(self._standing.missing, record, asked)
        self._recheck_at = math.inf

    def _give_up(self, challenge: Challenge) -> None:
        self._recheck_at = 0.0
        if challenge.insufficient_scope:
            raise self._standing.lacks_scopes(self._record, challenge.params)
        raise self._standing.rejected(self._record, "The server also refused a new access token.")


def _disproves(record: SignIn, accepted: ClientRequest) -> bool:
    """Many servers check a token only for tool calls, so no other request clears a failure."""
    if record.status == "failed":
        return '"tools/call"' in accepted.body.decode()
    return record.status == "signed_out"


def _challenge(response: ClientResponse) -> Challenge | None:
    if response.status not in (401, 403):
        return None
    from mcp.client.oauth import Challenge

    return Challenge.from_response(
        httpx2.Response(response.status, headers=response.raw_headers), ""
    )
