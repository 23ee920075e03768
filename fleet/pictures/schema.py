"""The tables of pictures and of requests."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text

from sightcheck.fleet.schema import SERIAL, metadata

pictures = Table(
    "pictures",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("device", Text, nullable=False),
    Column("set_key", Text, nullable=False),  # its message's boot and sequence
    Column("place", Integer, nullable=False),  # in that message
    Column("time", Double, nullable=False),  # when it was taken
    Column("received", Double, nullable=False),
    Column("cause", Text),  # null if it was asked for
    Column("role", Text, nullable=False),
    Column("prediction", Text),
    Column("probability", Double),
    Column("width", Integer, nullable=False),
    Column("height", Integer, nullable=False),
    Column("image", LargeBinary, nullable=False),
    Index("pictures_once", "device", "set_key", "place", unique=True),
    Index("pictures_by_age", "received"),
    sqlite_autoincrement=True,  # an old page must not show another picture
)

requests = Table(
    "requests",
    metadata,
    Column("device", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("id", BigInteger, nullable=False),
    Column("asked", Double, nullable=False),
    Column("view_id", Double),
    Column("sent", Boolean, nullable=False),
    Column("outcome", Text),
    Index("requests_by_age", "asked"),
)
"""A device's last request of each kind. Any collector on the database may send it, and any may get the reply."""
