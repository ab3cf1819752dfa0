"""The SDK's errors in our words: what the provider said, and which of our settings mends it."""

import logging
import re

from mcp.client.oauth import OAuthError, OAuthUnavailableError, PreRegistrationRequiredError

from mcp_actions.credentials.masking import mask
from mcp_actions.errors import ActionError, ServerUnavailable

# The SDK also logs what we go on to report, and with no handler that would reach stderr raw.
logging.getLogger("mcp.client.oauth").addHandler(logging.NullHandler())

_PIN = "If you trust that issuer, set `oauth.issuer` to it."
_ADVICE = {
    "insecure_server_url": "A sign-in needs https, or http on this machine (loopback).",
    "issuer_mismatch": _PIN,
    "issuer_not_listed": _PIN,
    "resource_mismatch": "If the address is right, set `oauth.resource`.",
    "pkce_not_advertised": "If it supports PKCE all the same, set `oauth.assume_pkce = true`.",
    "port_unavailable": "Stop what is using that port, or sign in with --paste.",
    "no_refresh_token": "The access token has ended, and came without a refresh token.",
    "client_rejected": "Check `oauth.client_id` and its secret or key, if you gave them.",
    "registration_refused": "You can register an app there and give it with --client-id.",
}
_ADVICE_BY_CODE = {
    "invalid_scope": "Choose the scopes with --scope.",
    "invalid_target": "Set `oauth.resource` to what it expects, or to false.",
}


def explain(error: OAuthError) -> str:
    """Whole sentences, with no secret in them."""
    # The SDK's own advice is about its Python settings.
    sentences = [part for part in str(error).split(". ") if "ServerSettings" not in part]
    text = ". ".join(sentences or [str(error)]).rstrip(".")
    if error.description:
        said = " ".join(mask(error.description).split())[:400].rstrip(".")
        text += f" ({said})"
    advice = _ADVICE.get(error.reason) or _ADVICE_BY_CODE.get(error.error_code or "", "")
    if isinstance(error, PreRegistrationRequiredError):
        advice = (
            f"Register an app at {error.issuer} with the redirect address {error.redirect_uri} "
            "and give it with `mcp-actions edit`: --client-id and --client-secret."
        )
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", mask(f"{text}. {advice}")).rstrip()


def not_a_refusal(error: OAuthError, server: str) -> ActionError | None:
    """The error to raise if the trouble is the key, the database or an outage."""
    cause: BaseException | None = error
    while cause := cause and cause.__cause__:
        if isinstance(cause, ActionError):
            return cause
    # After five minutes of errors the SDK suspects a refusal. Only the provider can declare one.
    lasting = error.reason == "refresh_keeps_failing"
    if not (lasting or isinstance(error, OAuthUnavailableError)):
        return None
    advice = f" If this lasts, run `mcp-actions login {server}`." if lasting else ""
    return ServerUnavailable(
        f"The sign-in service of {server} is unavailable. {explain(error)} "
        f"Nothing stored was lost; try again later.{advice}",
        server=server,
        retry_after=error.retry_after,
    )
