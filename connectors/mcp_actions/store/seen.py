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

# Built once: that costs more than running it, and it runs for each server of a list.
_READ = sa.select(
    seen_listings.c.listed_at,
    seen_listings.c.error,
    sa.case((seen_listings.c.listed_at != sa.bindparam("known_at"), seen_listings.c.listing)),
).where(seen_listings.c.source == sa.bindparam("source"))


@dataclass(frozen=True)
class SeenRow:
    listed_at: float | None
    error: str | None
    listing: bytes | None


def read(store: Store, source: str, known_at: float | None) -> SeenRow | None:
    """The listing itself, which may be megabytes, is left out if it is the one from `known_at`."""
    if not store.exists():
        return None
    with store.read() as connection:
        row = connection.execute(_READ, {"source": source, "known_at": known_at or 0.0}).first()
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
