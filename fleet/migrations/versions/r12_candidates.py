"""Each device's candidate, and a candidate's part in the frames that were drawn for audits."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Double, Integer, Text

revision = "12"
down_revision = "11"

SUMS = "old_numerator", "old_denominator", "new_numerator", "new_denominator", "differing", "disputed"


def upgrade() -> None:
    op.add_column("devices", Column("candidate", Text))
    op.add_column("samples", Column("usual_share", Double, nullable=False, server_default="1"))
    op.create_table(
        "contrasts",
        Column("sample", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
        Column("candidate", Text, nullable=False),
        *(Column(name, Double, nullable=False) for name in SUMS),
        Column("answer", JSON),
    )
