"""The alerts' tables. With all their state here, collectors can restart and share the work."""

from sqlalchemy import JSON, BigInteger, Column, Double, Integer, Table, Text

from sightcheck.fleet.schema import SERIAL, metadata

announced = Table(
    "announced",
    metadata,
    Column("device", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("cause", Text),
    Column("reports", Text, nullable=False, server_default="{}"),  # JSON: by state, the report that was announced
    Column("cleared", Double),  # since when the device has reported no trouble
)
"""The trouble that the last alert gave for a device, until an alert gives its end."""

alerts = Table(
    "alerts",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("time", Double, nullable=False),
    Column("kind", Text, nullable=False),
    Column("site", Text),
    Column("cause", Text),
    Column("total", Integer, nullable=False),
    Column("devices", JSON, nullable=False),  # the first few names
)

webhooks = Table(
    "webhooks",
    metadata,
    Column("key", Text, primary_key=True),  # a hash, as the URL is a secret
    Column("sent", BigInteger, nullable=False),  # the last alert that it is done with
    Column("due", Double, nullable=False),  # nobody sends before this
    Column("failures", Integer, nullable=False),
    Column("problem", Text),
)

mutes = Table(
    "mutes",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("device", Text),
    Column("site", Text),
    Column("until", Double, nullable=False),
    Column("reason", Text, nullable=False),
    sqlite_autoincrement=True,  # an old page's button must not end a newer mute
)
"""Without a device or a site, a mute covers the fleet."""
