"""Storing the pictures that cameras send, finding their newest, and deleting old ones."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Engine, select

from sightcheck.fleet.arrivals import Arrival
from sightcheck.fleet.bulk import DELETE_AT_ONCE, Row, erase, insert_unless_known
from sightcheck.fleet.image_messages import read_images
from sightcheck.fleet.pictures.schema import pictures
from sightcheck.runtime.messages.audit_sample import SAMPLE_BYTES
from sightcheck.runtime.messages.pictures import PictureSet

KEPT_FOR_A_DEVICE = 100
DESCRIPTION = [column for column in pictures.c if column.name != "image"]


def read_pictures(arrival: Arrival) -> tuple[PictureSet, list[Row]]:
    """Raises a ValueError that says why the message is no usable set of pictures."""
    sent, wait = read_images(arrival, PictureSet, SAMPLE_BYTES)
    shared = {"device": sent.device, "set_key": f"{sent.boot}/{sent.sequence}", "cause": sent.cause}
    return sent, [
        picture.model_dump(exclude={"age"})
        | shared
        | {"place": place, "received": arrival.received, "time": arrival.received - wait.seconds - picture.age}
        for place, picture in enumerate(sent.pictures)
    ]


def store_pictures(connection: Connection, rows: Sequence[Row]) -> None:
    connection.execute(insert_unless_known(connection, pictures), sorted(rows, key=lambda row: row["device"]))
    for device in sorted({row["device"] for row in rows}):
        own = select(pictures.c.id).where(pictures.c.device == device).order_by(pictures.c.id.desc())
        erase(connection, pictures, pictures.c.id.in_(own.offset(KEPT_FOR_A_DEVICE)))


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
            erase(connection, pictures, pictures.c.id.in_(expired))
    return bool(expired)
