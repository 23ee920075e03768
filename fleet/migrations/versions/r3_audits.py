"""Audits: drawn frames, labellers and their answers."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Text

revision = "3"
down_revision = "2"

SERIAL = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "class_lists",
        Column("key", Text, primary_key=True),
        Column("names", JSON, nullable=False),
    )
    op.create_table(
        "samples",
        Column("id", SERIAL, primary_key=True),
        Column("key", Text, nullable=False, unique=True),
        Column("device", Text, nullable=False),
        Column("site", Text),
        Column("model", Text, nullable=False),
        Column("time", Double, nullable=False),
        Column("received", Double, nullable=False),
        Column("chance", Double, nullable=False),
        Column("probability", Double, nullable=False),
        Column("frames", Double, nullable=False),
        Column("label_free", Double, nullable=False),
        Column("class_list", Text, nullable=False),
        Column("points", JSON, nullable=False),
        Column("predictions", JSON, nullable=False),
        Column("stratum", Integer, nullable=False),
        Column("lot", Double, nullable=False),
        Column("job", Text),
        Column("wanted", Integer),
        Column("answered", Double),
        Column("pending", Boolean, nullable=False),
        Column("gold", Boolean, nullable=False),
        Column("labels", JSON),
        Column("evidence", JSON),
        Index("samples_by_time", "time"),
        Index("samples_by_device", "device", "time"),
        Index("samples_by_site", "site", "time"),
        Index("samples_by_answer", "answered"),
        Index("samples_pending", "pending"),
        Index("samples_wanted", "wanted", "lot"),
        Index("samples_gold", "gold"),
    )
    op.create_table(
        "images",
        Column("sample", SERIAL, primary_key=True, autoincrement=False),
        Column("received", Double, nullable=False),
        Column("width", Integer, nullable=False),
        Column("height", Integer, nullable=False),
        Column("data", LargeBinary, nullable=False),
        Index("images_by_age", "received"),
    )
    op.create_table(
        "labellers",
        Column("id", SERIAL, primary_key=True),
        Column("name", Text, nullable=False, unique=True),
        Column("token", Text, unique=True),
        Column("job", Text, nullable=False),
        Column("trusted", Boolean, nullable=False),
        Column("overrule", Text),
        Column("tasks", Integer, nullable=False),
        Column("seconds", Double),
        Column("skill", Double),
        Column("grade", Text),
        Column("flag", Text),
    )
    op.create_table(
        "tasks",
        Column("id", Text, primary_key=True),
        Column("sample", BigInteger, nullable=False),
        Column("labeller", BigInteger, nullable=False),
        Column("gold", Boolean, nullable=False),
        Column("prelabels", JSON),
        Column("given", Double, nullable=False),
        Column("answered", Double),
        Column("labels", JSON),
        Column("actions", JSON),
        Index("tasks_once", "sample", "labeller", unique=True),
        Index("tasks_by_labeller", "labeller", "answered"),
    )
    op.create_table(
        "disagreements",
        Column("kind", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("figures", Text, nullable=False),
    )
