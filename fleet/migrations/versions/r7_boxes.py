"""A detector's boxes and expected counts, for each frame that is drawn for audit."""

from alembic import op
from sqlalchemy import JSON, Column, Double

revision = "7"
down_revision = "6"


def upgrade() -> None:
    op.add_column("samples", Column("boxes", JSON))
    for name in "missed", "mean_right", "mean_found", "mean_missed":
        op.add_column("samples", Column(name, Double, nullable=False, server_default="0"))
