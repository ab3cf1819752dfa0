"""A server's `oauth` table."""

from pydantic import Field

from mcp_actions.registry.base import Record, Template, Text


class OAuth(Record):
    client_id: Template | None = Field(None, description="Skips registration.")
    client_secret: Template | None = Field(None, description="Best given as a reference.")
    scopes: tuple[Text, ...] = Field((), description="Asked for exactly as given.")
