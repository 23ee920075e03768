"""Alerts, their delivery, and mutes."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Integer, Text

revision = "2"
down_revision = "1"


def upgrade() -> None:
    serial = BigInteger().with_variant(Integer, "sqlite")
    op.create_table(
        "watch",
        Column("looked", Double, nullable=False),
        Column("heard", Double, nullable=False),
        Column("hearing_since", Double, nullable=False),
        Column("outage_announced", Boolean, nullable=False),
        Column("gathering", JSON, nullable=False),
    )
    op.execute("INSERT INTO watch VALUES (0, 0, 0, FALSE, '[]')")
    op.create_table(
        "announced",
        Column("device", Text, primary_key=True),
        Column("state", Text, nullable=False),
        Column("cause", Text),
    )
    op.create_table(
        "alerts",
        Column("id", serial, primary_key=True),
        Column("time", Double, nullable=False),
        Column("kind", Text, nullable=False),
        Column("site", Text),
        Column("cause", Text),
        Column("total", Integer, nullable=False),
        Column("devices", JSON, nullable=False),
    )
    op.create_table(
        "webhooks",
        Column("key", Text, primary_key=True),
        Column("sent", BigInteger, nullable=False),
        Column("due", Double, nullable=False),
        Column("failures", Integer, nullable=False),
        Column("problem", Text),
    )
    op.create_table(
        "mutes",
        Column("id", serial, primary_key=True),
        Column("device", Text),
        Column("site", Text),
        Column("until", Double, nullable=False),
        Column("reason", Text, nullable=False),
        sqlite_autoincrement=True,
    )
