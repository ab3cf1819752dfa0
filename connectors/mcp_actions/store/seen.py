"""The listing that each server last gave, and whether a later attempt failed."""

import time
from dataclasses import dataclass

import sqlalchemy as sa

from mcp_actions.store.database import Store
from mcp_actions.store.schema import Words, insert, metadata

seen_listings = sa.Table(
    "seen_listings",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("server", sa.Text, nullable=False),
    sa.Column("listed_at", sa.Double),
    sa.Column("error", Words),
    sa.Column("listing", sa.LargeBinary),
)


@dataclass(frozen=True)
class SeenRow:
    listed_at: float | None
    error: str | None
    listing: bytes | None


def read(store: Store, source: str, known_at: float | None) -> SeenRow | None:
    """The listing itself, which may be megabytes, is left out if it is the one from `known_at`."""
    column = seen_listings.c
    listing = sa.case((column.listed_at != (known_at or 0.0), column.listing))
    query = sa.select(column.listed_at, column.error, listing).where(column.source == source)
    with store.read() as connection:
        row = connection.execute(query).first()
    return SeenRow(*row) if row else None


def record(store: Store, source: str, server: str, listing: bytes) -> None:
    _put(store, source, server, listing=listing, listed_at=time.time(), error=None)


def record_failure(store: Store, source: str, server: str, error: str) -> None:
    _put(store, source, server, error=error)


def forget(store: Store, server: str) -> None:
    with store.transaction() as connection:
        connection.execute(seen_listings.delete().where(seen_listings.c.server == server))


def _put(store: Store, source: str, server: str, **values: object) -> None:
    with store.transaction() as connection:
        connection.execute(
            insert(connection, seen_listings)
            .values(source=source, server=server, **values)
            .on_conflict_do_update(index_elements=["source"], set_=values)
        )
