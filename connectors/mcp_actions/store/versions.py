"""Brings a database to this release's schema. Alembic is loaded only if there is work for it."""

import threading
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from mcp_actions.errors import StoreUnavailable
from mcp_actions.store.database import LATEST, VERSION_TABLE
from mcp_actions.store.engines import Database, lock

MIGRATIONS = Path(__file__).with_name("migrations")

_one_migration = threading.Lock()  # Alembic keeps its context in module globals


def bring_up_to_date(database: Database) -> None:
    """Migrate in one transaction, one process at a time."""
    with database.connect(writing=False) as connection:
        if _is_current(connection, database.location):
            return

    from alembic import command
    from alembic.config import Config

    with _one_migration, database.connect(writing=True) as connection:
        lock(connection, VERSION_TABLE)
        if not _is_current(connection, database.location):
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, LATEST)


def _is_current(connection: Connection, location: str) -> bool:
    if not inspect(connection).has_table(VERSION_TABLE):
        return False
    version: str = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")) or ""
    if version > LATEST:
        raise StoreUnavailable(
            f"The database at {location} belongs to a newer release of mcp-actions (its schema "
            f"is {version}; this release knows {LATEST}). Nothing was changed. "
            "Upgrade prefect-mcp-actions on this machine."
        )
    return version == LATEST
