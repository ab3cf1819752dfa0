"""The demo's data: one SQLite file in the home folder, filled with a few issues on first use."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from mcp_actions.home import ensure_home

FIRST_USE = (
    """CREATE TABLE issues (
        id INTEGER PRIMARY KEY AUTOINCREMENT, title TEXT, body TEXT, status TEXT, priority TEXT,
        labels TEXT
    )""",
    """CREATE TABLE comments (
        id INTEGER PRIMARY KEY, issue_id INTEGER REFERENCES issues ON DELETE CASCADE, text TEXT
    )""",
    "CREATE TABLE messages (id INTEGER PRIMARY KEY, channel TEXT, text TEXT, posted_at TEXT)",
    """INSERT INTO issues (title, body, status, priority, labels) VALUES
        ('Checkout fails with an empty cart', 'It answers 500.', 'open', 'high', '["bug"]'),
        ('Export orders as CSV', 'For the monthly report.', 'open', 'normal', '["feature"]'),
        ('Search ignores accents', '"cafe" does not find "café".', 'open', 'normal', '["bug"]'),
        ('Document the webhook retries', '', 'open', 'low', '["docs"]'),
        ('Renew the TLS certificate', '', 'closed', 'high', '["ops"]')
    """,
    "PRAGMA user_version = 1",
)


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    """One transaction on a connection of its own, so any thread or process may call it."""
    with closing(sqlite3.connect(ensure_home() / "demo.sqlite3", timeout=30)) as db, db:
        db.row_factory = sqlite3.Row
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("BEGIN IMMEDIATE")
        if not db.execute("PRAGMA user_version").fetchone()[0]:
            for statement in FIRST_USE:
                db.execute(statement)
        yield db
