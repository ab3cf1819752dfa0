"""The tables of the first release. A later change goes in a new revision, never here."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    _database()
    _credentials()
    _inbox_and_journal()
    _call_log()


def _database() -> None:
    op.create_table(
        "store_identity",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("identity", sa.Text, nullable=False),
    )
    op.create_table(
        "key_record",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("kept_in", sa.Text, nullable=False),
        sa.Column("data_keys", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "seen_listings",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("server", sa.Text, nullable=False),
        sa.Column("listed_at", sa.Double),
        sa.Column("error", sa.Text),
        sa.Column("listing", sa.LargeBinary),
    )


def _credentials() -> None:
    op.create_table(
        "secrets",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sa.Column("projects", sa.JSON, nullable=False),
        sa.Column("personas", sa.JSON, nullable=False),
        sa.Column("pasted", sa.Boolean, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
    )
    op.create_table(
        "secret_uses",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False, index=True),
        sa.Column("server", sa.Text),
        sa.Column("caller", sa.Text, nullable=False),
        sa.Column("project", sa.Text),
        sa.Column("persona", sa.Text),
        sa.Column("flow_run", sa.Text),
    )
    op.create_index("ix_secret_uses_name", "secret_uses", ["name", "time"])
    op.create_table(
        "grants",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("entry", sa.Text, nullable=False, index=True),
        sa.Column("server", sa.Text, nullable=False),
        sa.Column("value", sa.LargeBinary, nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double),
    )
    op.create_table(
        "sign_ins",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("entry", sa.Text, nullable=False, index=True),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("login", sa.Text, nullable=False),
        sa.Column("account", sa.Text),
        sa.Column("issuer", sa.Text),
        sa.Column("reason", sa.Text),
        sa.Column("challenge", sa.Text),
        sa.Column("changed_at", sa.Double, nullable=False),
    )
    op.create_table(
        "api_tokens",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("caller", sa.JSON, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
    )


def _inbox_and_journal() -> None:
    op.create_table(
        "inbox",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("server", sa.Text),
        sa.Column("tool", sa.Text),
        sa.Column("sealed", sa.LargeBinary),
        sa.Column("listed", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double),
        sa.Column("answer", sa.Text),
        sa.Column("answered_by", sa.Text),
        sa.Column("settled_at", sa.Double),
        sa.Column("spent_at", sa.Double),
    )
    op.create_index("ix_inbox_key", "inbox", ["kind", "key"])
    for name, columns, rows in (
        ("open", ["kind", "key"], sa.text("settled_at IS NULL")),
        ("expiry", ["expires_at"], sa.text("settled_at IS NULL")),
        ("settled", ["settled_at"], sa.text("settled_at IS NOT NULL")),
    ):
        op.create_index(
            f"ix_inbox_{name}",
            "inbox",
            columns,
            unique=name == "open",
            sqlite_where=rows,
            postgresql_where=rows,
        )
    op.create_table(
        "journal",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("run", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("tries", sa.Text, nullable=False),
        sa.Column("server", sa.Text, nullable=False),
        sa.Column("tool", sa.Text, nullable=False),
        sa.Column("arguments", sa.LargeBinary),
        sa.Column("result", sa.LargeBinary),
        sa.Column("resolution", sa.Text),
        sa.Column("inbox_id", sa.Text),
        sa.Column("settled_at", sa.Double, index=True),
    )
    op.create_index("ix_journal_write", "journal", ["run", "digest", "id"])


def _call_log() -> None:
    op.create_table(
        "calls",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("caller", sa.Text, nullable=False),
        sa.Column("flow_run", sa.Text),
        sa.Column("server", sa.Text, nullable=False),
        sa.Column("tool", sa.Text, nullable=False),
        sa.Column("decision", sa.Text, nullable=False),
        sa.Column("duration", sa.Double, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("failed", sa.Boolean, nullable=False),
    )
    op.create_index("ix_calls_time", "calls", ["time", "id"])
    for name in ("server", "tool", "caller", "flow_run", "outcome"):
        op.create_index(f"ix_calls_{name}", "calls", [name, "time", "id"])
    failed = sa.column("failed", sa.Boolean).is_(True)
    for name, columns in (
        ("failures", ["time", "id"]),
        ("server_failures", ["server", "time", "id"]),
    ):
        op.create_index(
            f"ix_calls_{name}", "calls", columns, sqlite_where=failed, postgresql_where=failed
        )
    op.create_table(
        "call_totals",
        sa.Column("per", sa.Text, primary_key=True),
        sa.Column("step", sa.Integer, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True),
        sa.Column("server", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("errors", sa.BigInteger, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        *(sa.Column(f"bucket_{number}", sa.BigInteger, nullable=False) for number in range(16)),
    )
