"""Each hour's minutes with a report and its levels, each device's earlier model, and comparisons of versions."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Text

revision = "15"
down_revision = "14"


def upgrade() -> None:
    op.add_column("hours", Column("minutes", BigInteger, nullable=False, server_default=str(2**60 - 1)))
    op.add_column("hours", Column("baseline", Double))
    op.add_column("hours", Column("floor", Double))
    # An hour whose reports have been deleted cannot tell its gaps.
    op.execute(
        """UPDATE hours SET minutes = heard.minutes FROM (
            SELECT device, model, second / 3600 * 3600 AS hour, COUNT(*) AS reports,
                   SUM(DISTINCT CAST(1 AS BIGINT) << CAST(second % 3600 / 60 AS INTEGER)) AS minutes
            FROM (SELECT device, model, CAST(FLOOR(time) AS BIGINT) AS second FROM reports) AS dated GROUP BY 1, 2, 3
        ) AS heard
        WHERE (heard.device, heard.hour, heard.model, heard.reports)
            = (hours.device, hours.hour, hours.model, hours.reports)"""
    )
    op.execute(
        """UPDATE hours SET baseline = devices.baseline, floor = devices.floor FROM devices
        WHERE devices.device = hours.device AND devices.model = hours.model"""
    )

    op.add_column("devices", Column("replaced", Text))
    op.add_column("devices", Column("replaced_at", Double))
    op.add_column("devices", Column("shared_name", Double))
    op.create_table(
        "comparisons",
        *(Column(name, Text, primary_key=True) for name in ("site", "old_model", "new_model")),
        Column("paired", Boolean, primary_key=True),
        *(Column(name, BigInteger, nullable=False) for name in ("cameras", "evidence")),
        *(Column(name, Double) for name in ("estimate", "low", "high")),
        *(Column(name, Boolean, nullable=False) for name in ("early", "audited")),
        Column("label_free", Text),
        Column("relabelled", Double, nullable=False, server_default="0"),
        *(Column(name, Double, nullable=False) for name in ("time", "computed")),
    )
