"""A server's `oauth` table in the SDK's terms."""

from mcp.client.oauth import RegisteredClient, ServerSettings

from mcp_actions.credentials import masking
from mcp_actions.credentials.oauth import machine
from mcp_actions.registry.oauth import OAuth

PORT = 33418
"""Tried first, so that a redirect address can be put on record, or forwarded over SSH."""

CALLBACK_PATH = "/{issuer_hash}/callback"
"""One path for each issuer, so that one provider's code cannot be passed off as another's."""

TOKEN_TIMEOUT = 30.0  # the SDK's lease on a refresh can last 45 s longer; see docs/sign-in.md


def loopback_redirect(port: int) -> str:
    return f"http://127.0.0.1:{port}{CALLBACK_PATH}"


def fixed_redirect(oauth: OAuth) -> str | None:
    """The redirect address that the registry insists on, if any."""
    return loopback_redirect(oauth.callback_port) if oauth.callback_port else oauth.redirect_uri


def for_sdk(oauth: OAuth, issuer: str | None, redirect: str | None) -> ServerSettings:
    """`issuer` is the one that a given client belongs to. Raises `ValueError` for a bad setting."""
    masking.remember(oauth.client_secret or "")  # one written out in the registry is not yet known
    client = None
    if oauth.client_id and issuer:
        client = RegisteredClient(
            issuer=issuer,
            client_id=oauth.client_id,
            client_secret=oauth.client_secret,
            token_endpoint_auth_method=oauth.auth_method,
            assertion_provider=machine.signer(oauth),
        )
    grant = machine.grant(oauth) if issuer else None
    left_out = {"resource": None} if oauth.resource is False else {}
    redirect = redirect or fixed_redirect(oauth) or loopback_redirect(PORT)
    return ServerSettings(
        client=client,
        issuer=oauth.issuer or (issuer if grant and not client else None),
        grant=grant,
        scopes=oauth.scopes if oauth.scopes or grant else None,
        resource=oauth.resource or None,
        redirect_uri=redirect,
        allow_fixed_redirect_uri="{issuer_hash}" not in redirect,
        authorization_params={**oauth.authorization_params, **left_out},
        token_params=left_out,
        token_timeout=TOKEN_TIMEOUT,
        assume_pkce_support=oauth.assume_pkce,
    )
