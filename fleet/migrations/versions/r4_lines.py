"""Idle frames, and the rate alarms of rare classes."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("hours", Column("idle", BigInteger, nullable=False, server_default="0"))
    op.add_column("devices", Column("collapsed", Text))
