"""Where we take a step differently from the SDK, and why."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Discovery,
    OAuthError,
    OAuthSteps,
    PendingAuthorization,
    RegisteredClient,
    ServerSettings,
    StepContext,
    Tokens,
)
from mcp.client.oauth._urls import issuers_match, origin

from mcp_actions.credentials.oauth.replies import OAuthClient
from mcp_actions.files import Json


class Steps(OAuthSteps):
    """Serves one sign-in. `pending` is its authorization request, once there is one."""

    pending: PendingAuthorization | None = None

    async def discover(self, ctx: StepContext, /) -> Discovery:
        pinned = ctx.settings.issuer
        return (pinned and await self._tenant_of(pinned, ctx)) or await super().discover(ctx)

    async def _tenant_of(self, pinned: str, ctx: StepContext) -> Discovery | None:
        """The listed authorization server, if it goes by the pinned name and not by its own.

        Atlassian lists `/tenant` and calls it by the bare origin. Only the pinned issuer's own
        host is believed in this, or any server could claim the name and be sent the client secret.
        """
        documents: dict[httpx2.URL, Json] = {}
        lenient = ServerSettings(
            resource=ctx.settings.resource, skip_issuer_metadata_validation=True
        )
        probe = replace(ctx, settings=lenient, http_client_factory=lambda: OAuthClient(documents))
        try:
            found = await super().discover(probe)
        except OAuthError:
            return None
        listed = found.authorization_server
        if origin(listed.issuer) != origin(pinned) or issuers_match(listed.issuer, pinned):
            return None
        published = next(reversed(documents.values()), {}).get("issuer")
        if not isinstance(published, str) or not issuers_match(published, pinned):
            return None
        named = listed.model_copy(update={"issuer": published})
        return found.model_copy(update={"authorization_server": named})

    async def select_scopes(self, ctx: StepContext, discovery: Discovery, /) -> list[str]:
        """Also ask who is signing in, where that cannot be what gets the request refused."""
        scopes = await super().select_scopes(ctx, discovery)
        supported = discovery.authorization_server.scopes_supported
        ours_to_choose = ctx.settings.scopes is None and ctx.settings.client is None
        if scopes and ours_to_choose and "openid" in supported:
            naming = [scope for scope in ("email", "profile") if scope in supported]
            scopes += ["openid", *naming[:1]]
        return list(dict.fromkeys(scopes))

    async def get_client(
        self, ctx: StepContext, discovery: Discovery, scopes: Sequence[str], /
    ) -> RegisteredClient:
        """Register at each login: a provider tells only the browser that it dropped a client."""
        return await super().get_client(replace(ctx, reusable_client=None), discovery, scopes)

    async def start_authorization(
        self,
        ctx: StepContext,
        discovery: Discovery,
        client: RegisteredClient,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> PendingAuthorization:
        self.pending = await super().start_authorization(ctx, discovery, client, scopes, **params)
        return self.pending

    async def finish_authorization(
        self,
        ctx: StepContext,
        pending: PendingAuthorization,
        callback_url: str,
        /,
        **params: str | None,
    ) -> Tokens:
        self.pending = pending
        return await super().finish_authorization(ctx, pending, callback_url, **params)

    async def refresh(self, ctx: StepContext, tokens: Tokens, /, **params: str | None) -> Tokens:
        """Entra wants `scope` on a refresh, and others refuse it, so it is sent when missed."""
        try:
            return await super().refresh(ctx, tokens, **params)
        except AuthorizationRequiredError as error:
            scope = " ".join(tokens.requested_scopes or tokens.scopes)
            if not scope or error.error_code not in ("invalid_request", "invalid_scope"):
                raise
        return await super().refresh(ctx, tokens, **params, scope=scope)

    async def revoke(self, ctx: StepContext, tokens: Tokens, /) -> bool:
        """Both tokens: not every provider ends the access token along with the refresh token."""
        revoked = await super().revoke(ctx, tokens)
        if revoked and tokens.refresh_token:
            with suppress(OAuthError):
                await super().revoke(ctx, tokens.model_copy(update={"refresh_token": None}))
        return revoked
