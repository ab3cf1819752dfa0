"""The name behind "Signed in as": taken from the ID token, and only if that holds up."""

import asyncio

import httpx2
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from mcp.client.oauth import OAuthError, PendingAuthorization, Tokens
from mcp.client.oauth._urls import check_discovered_url

from mcp_actions.credentials.oauth.replies import OAuthClient

_ALGORITHMS = [
    *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
    "Ed25519",
]
_NAMING_CLAIMS = ("email", "preferred_username", "name", "sub")
_CLOCK_SKEW = 300
_KEYS_TIMEOUT = 10.0


async def account_of(tokens: Tokens, pending: PendingAuthorization) -> str | None:
    """`None` without an ID token that checks out. The access token is good either way."""
    provider = pending.discovery.authorization_server
    keys_url, id_token = getattr(provider, "jwks_uri", None), tokens.extra.get("id_token")
    if not (isinstance(keys_url, str) and isinstance(id_token, str)):
        return None
    try:
        check_discovered_url(keys_url, [provider.issuer])
        async with asyncio.timeout(_KEYS_TIMEOUT), OAuthClient() as client:
            reply = await client.send(client.build_request("GET", keys_url), stream=True)
        token = jwt.decode(id_token, KeySet.import_key_set(reply.json()), algorithms=_ALGORITHMS)
        claims = CodeIDToken(
            token.claims,
            token.header,
            {"iss": {"essential": True, "value": provider.issuer}},
            {"client_id": pending.client.client_id, "access_token": tokens.access_token},
        )
        claims.validate(leeway=_CLOCK_SKEW)
    except (
        OAuthError,
        httpx2.HTTPError,
        httpx2.StreamError,
        TimeoutError,
        JoseError,
        ValueError,
        LookupError,
        TypeError,
        RecursionError,
    ):
        return None
    names = (claims.get(claim) for claim in _NAMING_CLAIMS)
    return next((" ".join(name.split())[:200] for name in names if isinstance(name, str)), None)
