"""Each report's trouble, its hourly counts, and what an alert's recovery is measured against."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Text

revision = "8"
down_revision = "7"

KIND = """CASE
    WHEN estimate IS NULL AND cause IN ('absent', 'stalled', 'frozen') THEN 'camera'
    WHEN alarm THEN 'accuracy'
    WHEN estimate IS NULL AND status <> 'stable' THEN 'camera'
END"""


def upgrade() -> None:
    for table in "devices", "reports":
        for name, kind in ("trouble", Text), ("trouble_cause", Text), ("trouble_since", Double):
            op.add_column(table, Column(name, kind))
        op.execute(f"UPDATE {table} SET trouble = {KIND} WHERE alarm OR estimate IS NULL")
    op.execute("UPDATE devices SET trouble = 'rate' WHERE trouble IS NULL AND collapsed IS NOT NULL")
    op.add_column("devices", Column("unused_gpu", Text))

    for name in "camera", "view", "accuracy", "rate":
        op.add_column("hours", Column(f"{name}_troubles", BigInteger, nullable=False, server_default="0"))
    op.execute("UPDATE hours SET accuracy_troubles = alarms WHERE alarms > 0")
    op.execute("UPDATE hours SET camera_troubles = reports WHERE alarms + shifted + frames + idle = 0")

    op.add_column("announced", Column("reports", Text, nullable=False, server_default="{}"))
    op.add_column("announced", Column("cleared", Double))
    op.execute(
        """UPDATE announced SET reports = '{"' || state || '": ' || body || '}' FROM devices
        WHERE devices.device = announced.device
        AND (state, trouble) IN (('alarm', 'accuracy'), ('collapsed', 'rate'))"""
    )
