"""The random id by which a retried run recognises the database that holds its journal."""

from uuid import uuid4

from sqlalchemy import Column, Integer, Table, Text, select

from mcp_actions.store.database import Store
from mcp_actions.store.schema import insert, metadata

identities = Table(
    "store_identity",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),  # always 1
    Column("identity", Text, nullable=False),
)


def identity(store: Store) -> str:
    with store.transaction() as connection:
        first = insert(connection, identities).values(id=1, identity=uuid4().hex)
        connection.execute(first.on_conflict_do_nothing())
        return str(connection.scalar(select(identities.c.identity)))
