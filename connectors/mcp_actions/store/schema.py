"""What every table module builds on: the metadata, column types and a portable upsert."""

import re
from collections.abc import Iterator, Sequence
from importlib import import_module
from pkgutil import iter_modules
from typing import TypeVar

from sqlalchemy import (
    BigInteger,
    Connection,
    Dialect,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)
from sqlalchemy.dialects import postgresql, sqlite

from mcp_actions import store

T = TypeVar("T")

metadata = MetaData()

# SQLite numbers rows by itself only in a column declared exactly INTEGER.
Serial = BigInteger().with_variant(Integer, "sqlite")

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_GROUP_SIZE = 500  # well under either database's limit on parameters


class Sealed(LargeBinary):
    """Bytes from `Vault.seal`. Key rotation finds the columns to rewrite by this type."""


class Words(TypeDecorator[str]):
    """Text from outside, with the characters that a database would refuse replaced."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)


def storable(text: str) -> str:
    return text if text.isprintable() else _UNSTORABLE.sub("\ufffd", text)


def insert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def groups(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """Slices short enough for one `IN (…)`."""
    return (values[start : start + _GROUP_SIZE] for start in range(0, len(values), _GROUP_SIZE))


def whole_schema() -> MetaData:
    """The metadata, with every table module loaded."""
    for module in iter_modules(store.__path__):
        if not module.ispkg:
            import_module(f"{store.__name__}.{module.name}")
    return metadata
