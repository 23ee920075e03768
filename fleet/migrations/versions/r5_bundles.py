"""The check that a device's new bundle has failed."""

from alembic import op
from sqlalchemy import Column, Text

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.add_column("devices", Column("refused", Text))
