"""Retired devices stay, names can be searched in any script, and the last outage has a start."""

import unicodedata

from alembic import op
from sqlalchemy import Boolean, Column, Double, Text, false, text

revision = "14"
down_revision = "13"


def upgrade() -> None:
    op.add_column("watch", Column("deaf_since", Double, nullable=False, server_default="0"))
    op.add_column("devices", Column("retired", Boolean, nullable=False, server_default=false()))
    op.add_column("devices", Column("folded_name", Text, nullable=False, server_default=""))
    connection = op.get_bind()
    names = connection.scalars(text("SELECT device FROM devices")).all()
    if rows := [{"name": name, "folded": unicodedata.normalize("NFKC", name).casefold()} for name in names]:
        connection.execute(text("UPDATE devices SET folded_name = :folded WHERE device = :name"), rows)
