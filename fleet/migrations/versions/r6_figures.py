"""Named figures in place of the mIoU's columns, each device's task, and each audit's question."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Text

revision = "6"
down_revision = "5"


def upgrade() -> None:
    op.create_table(
        "hour_figures",
        Column("device", Text, primary_key=True),
        Column("hour", BigInteger, primary_key=True),
        Column("model", Text, primary_key=True),
        Column("figure", Text, primary_key=True),
        *(Column(name, Double, nullable=False) for name in ("numerator", "denominator", "below", "above")),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO hour_figures SELECT device, hour, model, 'miou', miou, miou_frames, miou - miou_low, "
        "miou_high - miou FROM hours WHERE miou_frames > 0"
    )
    op.add_column("devices", Column("task", Text))
    op.add_column("devices", Column("figures", Text))
    json = "json" if op.get_bind().dialect.name == "sqlite" else "json_build"
    op.execute(
        f"UPDATE devices SET figures = CAST({json}_object('miou', {json}_array(miou, miou_low, miou_high)) AS TEXT) "
        "WHERE miou + miou_low + miou_high IS NOT NULL"
    )
    for name in "miou", "miou_low", "miou_high":
        op.drop_column("devices", name)
        op.drop_column("hours", name)
    op.drop_column("hours", "miou_frames")
    op.alter_column("hours", "expected_right", new_column_name="numerator")
    op.add_column("hours", Column("denominator", Double, nullable=False, server_default="0"))
    op.execute("UPDATE hours SET denominator = frames")

    op.add_column("samples", Column("question", Text, nullable=False, server_default="image"))
    op.execute("UPDATE samples SET question = 'points' WHERE json_array_length(points) > 0")
    op.alter_column("watch", "looked", new_column_name="checked")
