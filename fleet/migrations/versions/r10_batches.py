"""The batches of frames that went to a labelling tool, and the answers from there that do not count yet."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Text

revision = "10"
down_revision = "9"


def upgrade() -> None:
    op.create_table(
        "batches",
        Column("key", Text, primary_key=True),
        Column("written", Double, nullable=False),
        Column("blind", Boolean, nullable=False),
        Column("by_lot", Boolean, nullable=False),
        Column("frames", JSON, nullable=False),
    )
    op.create_table(
        "spare_answers",
        Column("sample", BigInteger, primary_key=True),
        Column("labeller", BigInteger, primary_key=True),
        Column("blind", Boolean, primary_key=True),
        Column("labels", JSON, nullable=False),
    )
