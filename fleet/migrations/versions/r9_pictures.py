"""Cameras' pictures, and requests to cameras."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Text

revision = "9"
down_revision = "8"
SERIAL = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "pictures",
        Column("id", SERIAL, primary_key=True),
        Column("device", Text, nullable=False),
        Column("set_key", Text, nullable=False),
        Column("place", Integer, nullable=False),
        Column("time", Double, nullable=False),
        Column("received", Double, nullable=False),
        Column("cause", Text),
        Column("role", Text, nullable=False),
        Column("prediction", Text),
        Column("probability", Double),
        Column("width", Integer, nullable=False),
        Column("height", Integer, nullable=False),
        Column("image", LargeBinary, nullable=False),
        Index("pictures_once", "device", "set_key", "place", unique=True),
        Index("pictures_by_age", "received"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "requests",
        Column("device", Text, primary_key=True),
        Column("kind", Text, primary_key=True),
        Column("id", BigInteger, nullable=False),
        Column("asked", Double, nullable=False),
        Column("view_id", Double),
        Column("sent", Boolean, nullable=False),
        Column("outcome", Text),
        Index("requests_by_age", "asked"),
    )
