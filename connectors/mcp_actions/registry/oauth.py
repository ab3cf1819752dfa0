"""A server's `oauth` table."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from mcp_actions.registry.base import Record, Template, Text, mistake


def _check_address(url: str) -> str:
    if not re.fullmatch(r"(https?://[^\s/?#]|\$\{)[^\s#]*", url):
        raise mistake("must be an http:// or https:// address.")
    return url


def _check_scope(scope: str) -> str:
    if not re.fullmatch(r"[^\s\"\\]+( [^\s\"\\]+)*", scope):
        raise mistake("must be the name of a scope, without quotes or line breaks.")
    return scope


Address = Annotated[Template, AfterValidator(_check_address)]


class Exchange(Record):
    """Where a company's identity provider trades its own token for one that the server takes."""

    token_url: Address = Field(description="The identity provider's token endpoint.")
    client_id: Template = Field(description="The client at the identity provider.")
    client_secret: Template | None = Field(None, description="Its secret, if it has one.")
    subject_token: Template = Field(description="The token to trade, as a reference.")
    subject_token_type: Text = Field(
        "urn:ietf:params:oauth:token-type:id_token", description="What kind of token that is."
    )


class OAuth(Record):
    client_id: Template | None = Field(None, description="Skips registration.")
    client_secret: Template | None = Field(None, description="Best given as a reference.")
    scopes: tuple[Annotated[Text, AfterValidator(_check_scope)], ...] = Field(
        (), description="Asked for exactly as given. Empty: what the server suggests."
    )
    grant: Literal["authorization_code", "client_credentials", "jwt_bearer", "token_exchange"] = (
        Field("authorization_code", description="All but the first need no person.")
    )

    auth_method: Literal["client_secret_basic", "client_secret_post"] | None = Field(
        None, description="How to send the secret. Unset: found by trying."
    )
    private_key: Template | None = Field(
        None, description="A PEM key for `private_key_jwt`, in place of a secret."
    )
    key_id: Template | None = Field(None, description="The `kid` of that key.")
    signing_algorithm: Text | None = Field(
        None, description="Such as `PS256`. Unset: the usual one for the key's type."
    )
    client_metadata_url: Address | None = Field(
        None, description="A Client ID Metadata Document, used where the provider reads those."
    )
    assertion: Template | None = Field(None, description="The JWT of the `jwt_bearer` grant.")
    exchange: Exchange | None = Field(None, description="For the `token_exchange` grant.")

    issuer: Address | None = Field(None, description="The one authorization server to trust.")
    resource: Template | Literal[False] | None = Field(
        None, description="Replaces the `resource` parameter; `false` leaves it out."
    )
    callback_port: int | None = Field(
        None, ge=1, le=65535, strict=True, description="The port that `login` listens on."
    )
    redirect_uri: Address | None = Field(
        None, description="The exact redirect address that the provider has on record."
    )
    authorization_params: dict[Text, Template] = Field({}, description="Added to the sign-in link.")
    assume_pkce: bool = Field(
        False, description="For a provider that supports PKCE and does not advertise it."
    )

    @field_validator("resource", mode="before")
    @classmethod
    def _check_resource(cls, resource: object) -> object:
        # Ahead of the union, whose own error would name each of its members.
        if isinstance(resource, str) or resource is False or resource is None:
            return resource
        raise mistake("must be text, or false to leave it out.")

    @property
    def unattended(self) -> bool:
        """Whether this is a machine account, which gets its tokens without a person."""
        return self.grant != "authorization_code"

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.client_secret and self.private_key:
            raise mistake("cannot be set beside `client_secret`. Keep one of them.", "private_key")
        if self.callback_port and self.redirect_uri:
            raise mistake("cannot be set beside `redirect_uri`, which has a port.", "callback_port")
        if (self.client_secret or self.private_key) and not self.client_id:
            raise mistake("is missing. A secret or key belongs to a client id.", "client_id")
        if self.grant == "client_credentials" and not (self.client_secret or self.private_key):
            raise mistake("is missing. This grant needs it, or a `private_key`.", "client_secret")
        for setting, grant in (("assertion", "jwt_bearer"), ("exchange", "token_exchange")):
            if self.grant == grant and not getattr(self, setting):
                raise mistake(f"is missing. The `{grant}` grant needs it.", setting)
            if self.grant != grant and getattr(self, setting):
                raise mistake(f'only applies with `grant = "{grant}"`.', setting)
        return self
