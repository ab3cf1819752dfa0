"""What a machine account shows in place of a person: a secret, a signature or another token.

Authlib is imported where it is used, as most sign-ins never need it.
"""

from functools import partial

import httpx2
from mcp.client.oauth import (
    AssertionProvider,
    Grant,
    GrantContext,
    OAuthError,
    OAuthUnavailableError,
    client_credentials,
    jwt_bearer,
)
from mcp.client.oauth._urls import is_https_or_loopback, origin

from mcp_actions.credentials import masking
from mcp_actions.registry.oauth import Exchange, OAuth

_ASSERTION_SECONDS = 300
_EXCHANGE_TIMEOUT = 30.0
_ALGORITHMS = {"P-256": "ES256", "P-384": "ES384", "P-521": "ES512", "Ed25519": "Ed25519"}


def grant(oauth: OAuth) -> Grant | None:
    if oauth.exchange:
        return jwt_bearer(partial(_exchange, oauth.exchange))
    if oauth.assertion:
        return jwt_bearer(partial(_as_given, oauth.assertion))
    return client_credentials if oauth.grant == "client_credentials" else None


def signer(oauth: OAuth) -> AssertionProvider | None:
    """Signs `private_key_jwt` assertions. Raises `ValueError` now if the key cannot."""
    if not (oauth.private_key and oauth.client_id):
        return None
    from authlib.oauth2.rfc7523 import private_key_jwt_sign
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric import ec, rsa
    from cryptography.hazmat.primitives.serialization import load_pem_private_key
    from joserfc import jwk
    from joserfc.errors import JoseError

    try:
        loaded = load_pem_private_key(oauth.private_key.encode(), password=None)
        key: jwk.Key
        if isinstance(loaded, rsa.RSAPrivateKey):
            key = jwk.RSAKey.import_key(loaded)
        elif isinstance(loaded, ec.EllipticCurvePrivateKey):
            key = jwk.ECKey.import_key(loaded)
        else:
            key = jwk.OKPKey.import_key(oauth.private_key)
        sign = partial(
            private_key_jwt_sign,
            key,
            oauth.client_id,
            alg=oauth.signing_algorithm or _ALGORITHMS.get(str(key.get("crv")), "RS256"),
            header={"kid": oauth.key_id} if oauth.key_id else None,
            expires_in=_ASSERTION_SECONDS,
        )
        sign("a trial")
    except (JoseError, UnsupportedAlgorithm, ValueError, TypeError):
        raise ValueError(
            "private_key must be an unencrypted PEM private key that fits signing_algorithm"
        ) from None

    async def assertion(audience: str) -> str:
        return sign(audience)

    return assertion


async def _as_given(assertion: str, context: GrantContext) -> str:
    return assertion


async def _exchange(exchange: Exchange, context: GrantContext) -> str:
    """Trade a token at the identity provider for an assertion that names this server (RFC 8693)."""
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.httpx_client import AsyncOAuth2Client

    provider = origin(exchange.token_url)
    if not is_https_or_loopback(exchange.token_url):
        raise OAuthError(
            f"Refusing to send credentials to {provider}", reason="insecure_server_url"
        )
    client = AsyncOAuth2Client(
        exchange.client_id, exchange.client_secret, timeout=_EXCHANGE_TIMEOUT
    )
    try:
        async with client:
            reply = await client.fetch_token(
                exchange.token_url,
                grant_type="urn:ietf:params:oauth:grant-type:token-exchange",
                requested_token_type="urn:ietf:params:oauth:token-type:id-jag",
                subject_token=exchange.subject_token,
                subject_token_type=exchange.subject_token_type,
                audience=context.issuer,
                resource=context.resource,
                scope=" ".join(context.scopes) or None,
            )
        assertion = str(reply["access_token"])
    except AuthlibBaseError as error:
        raise OAuthError(
            f"{provider} refused the token exchange: {error.error!r}",
            description=error.description,
        ) from None
    except (httpx2.HTTPError, ValueError, KeyError):
        raise OAuthUnavailableError(f"The token exchange at {provider} failed") from None
    masking.remember(assertion)
    return assertion
