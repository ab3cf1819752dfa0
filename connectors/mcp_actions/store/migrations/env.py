"""Alembic's entry point. `store.versions` owns the connection and its transaction."""

from alembic import context

from mcp_actions.store.database import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    version_table=VERSION_TABLE,
    transactional_ddl=True,
)
context.run_migrations()
