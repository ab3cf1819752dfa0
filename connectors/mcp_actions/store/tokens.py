"""API tokens. Only a digest of each is kept, beside the caller that it stands for."""

from dataclasses import dataclass

from sqlalchemy import JSON, Column, Double, Table, Text, delete, select

from mcp_actions.files import Json
from mcp_actions.store.database import Store
from mcp_actions.store.schema import Words, insert, metadata

api_tokens = Table(
    "api_tokens",
    metadata,
    Column("name", Words, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("caller", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
)


@dataclass(frozen=True, slots=True)
class StoredToken:
    name: str
    digest: str
    caller: Json
    created_at: float


def add(store: Store, token: StoredToken) -> bool:
    """False, with nothing changed, if the name is taken."""
    with store.transaction() as connection:
        statement = insert(connection, api_tokens).values(
            name=token.name, digest=token.digest, caller=token.caller, created_at=token.created_at
        )
        added = connection.execute(statement.on_conflict_do_nothing().returning(api_tokens.c.name))
        return added.first() is not None


def every(store: Store) -> list[StoredToken]:
    with store.read() as connection:
        rows = connection.execute(select(api_tokens).order_by(api_tokens.c.name))
        return [StoredToken(*row) for row in rows]


def remove(store: Store, name: str) -> bool:
    with store.transaction() as connection:
        return connection.execute(delete(api_tokens).where(api_tokens.c.name == name)).rowcount > 0
