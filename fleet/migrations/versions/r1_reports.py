"""Devices, their reports and the hourly sums."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text

revision = "1"
down_revision = None


def _columns(kind: Any, names: str, nullable: bool = False) -> list[Column[Any]]:
    return [Column(name, kind, nullable=nullable) for name in names.split()]


def _report_columns() -> list[Column[Any]]:
    return [
        *_columns(Text, "boot model status"),
        *_columns(BigInteger, "sequence"),
        *_columns(Double, "time"),
        *_columns(Boolean, "current alarm"),
        *_columns(Double, "estimate low high", nullable=True),
        *_columns(Text, "cause", nullable=True),
    ]


def upgrade() -> None:
    serial = BigInteger().with_variant(Integer, "sqlite")
    op.create_table(
        "devices",
        Column("device", Text, primary_key=True),
        *_report_columns(),
        *_columns(Double, "last_contact"),
        *_columns(Text, "site", nullable=True),
        *_columns(Double, "report_every max_silence baseline floor miou miou_low miou_high", nullable=True),
        *_columns(BigInteger, "outbox_dropped frames effective_frames"),
        *_columns(Boolean, "extrapolated"),
        *_columns(Text, "body"),
    )
    op.create_table(
        "reports",
        Column("id", serial, primary_key=True),
        *_columns(Text, "device"),
        *_report_columns(),
        *_columns(Double, "received"),
        *_columns(Boolean, "by_uptime"),
        *_columns(Text, "body"),
    )
    op.create_index("reports_by_device", "reports", ["device", "time", "id"])
    op.create_table(
        "hours",
        Column("device", Text, primary_key=True),
        Column("hour", BigInteger, primary_key=True),
        Column("model", Text, primary_key=True),
        *_columns(BigInteger, "reports alarms shifted frames unreadable dropped"),
        *_columns(Double, "expected_right below above"),
        Column("miou_frames", BigInteger, nullable=False, server_default="0"),
        *(Column(name, Double, nullable=False, server_default="0") for name in ("miou", "miou_low", "miou_high")),
        Column("cause", Text),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "boots",
        Column("key", Text, primary_key=True),
        *_columns(Text, "sequences"),
        Column("started", Double),
        Column("by_uptime", Boolean),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "set_aside",
        Column("id", serial, primary_key=True),
        *_columns(Double, "received"),
        *_columns(BigInteger, "size"),
        *_columns(Text, "topic reason excerpt"),
    )
