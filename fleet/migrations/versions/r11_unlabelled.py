"""Audit frames of a bundle made without labels."""

from alembic import op
from sqlalchemy import Boolean, Column, true

revision = "11"
down_revision = "10"


def upgrade() -> None:
    op.add_column("samples", Column("has_estimate", Boolean, nullable=False, server_default=true()))
