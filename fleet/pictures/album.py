"""Storing the pictures that cameras send, finding their newest, and deleting old ones."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Engine, select
from sqlalchemy.dialects import postgresql, sqlite

from sightcheck.fleet.arrivals import Arrival
from sightcheck.fleet.bulk import Row
from sightcheck.fleet.pictures.schema import pictures
from sightcheck.runtime.messages.audit_sample import SAMPLE_BYTES
from sightcheck.runtime.messages.pictures import PictureSet
from sightcheck.runtime.messages.protocol import unstamp

KEPT_FOR_A_DEVICE = 100
DELETE_AT_ONCE = 200
DESCRIPTION = [column for column in pictures.c if column.name != "image"]


def read_pictures(arrival: Arrival) -> tuple[PictureSet, list[Row]]:
    """Raises a ValueError that says why the message is no usable set of pictures."""
    body, wait = unstamp(arrival.payload)
    if len(body) > SAMPLE_BYTES:
        raise ValueError(f"over {SAMPLE_BYTES} bytes")
    sent = PictureSet.model_validate_json(body)
    if sent.device != arrival.sender:
        raise ValueError("names another device than its topic")
    shared = {"device": sent.device, "set_key": f"{sent.boot}/{sent.sequence}", "cause": sent.cause}
    return sent, [
        picture.model_dump(exclude={"age"})
        | shared
        | {"place": place, "received": arrival.received, "time": arrival.received - wait.seconds - picture.age}
        for place, picture in enumerate(sent.pictures)
    ]


def store_pictures(connection: Connection, rows: Sequence[Row]) -> None:
    insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
    connection.execute(insert(pictures).on_conflict_do_nothing(), sorted(rows, key=lambda row: row["device"]))
    for device in sorted({row["device"] for row in rows}):
        own = select(pictures.c.id).where(pictures.c.device == device).order_by(pictures.c.id.desc())
        _erase(connection, pictures.c.id.in_(own.offset(KEPT_FOR_A_DEVICE)))


def newest_pictures(connection: Connection, device: str) -> list[list[Any]]:
    """The last set that came with trouble and the last that was asked for, the newer first, without their images."""
    own, sets = pictures.c.device == device, []
    for kind in pictures.c.cause.is_(None), pictures.c.cause.is_not(None):
        last = select(pictures.c.set_key).where(own, kind).order_by(pictures.c.time.desc()).limit(1).scalar_subquery()
        sets.append(
            list(connection.execute(select(*DESCRIPTION).where(own, pictures.c.set_key == last).order_by("place")))
        )
    return sorted(filter(None, sets), key=lambda rows: -rows[0].time)


def delete_pictures(engine: Engine, cutoff: float) -> bool:
    """A few at a time, so that reports do not wait for the database. True if there were any."""
    with engine.connect() as connection:
        expired = connection.scalars(
            select(pictures.c.id).where(pictures.c.received < cutoff).limit(DELETE_AT_ONCE)
        ).all()
    if expired:
        with engine.begin() as connection:
            _erase(connection, pictures.c.id.in_(expired))
    return bool(expired)


def _erase(connection: Connection, which: ColumnElement[bool]) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA secure_delete=ON")  # or the pixels stay in the file's free pages
    connection.execute(pictures.delete().where(which))
