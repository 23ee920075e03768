"""Storing the frames that devices send, and deleting their images in time."""

import hashlib
import random
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import ValidationError
from pydantic_core import to_json
from sqlalchemy import Connection, Engine, select
from sqlalchemy.dialects import postgresql, sqlite

from sightcheck.fleet.arrivals import Arrival
from sightcheck.fleet.audits.schema import class_lists, images, samples
from sightcheck.runtime.common.clock import DAY, EARLIEST_CLOCK
from sightcheck.runtime.common.errors import first_problem
from sightcheck.runtime.messages.audit_sample import MAX_SAMPLE_BYTES, Sample
from sightcheck.runtime.messages.protocol import unstamp

HARD = 0.8
"""A frame is hard if the oracle gives the model less."""
DELETE_AT_ONCE = 200


class Drawn(NamedTuple):
    key: str
    class_list: str
    sample: Sample
    time: float
    received: float


def read_sample(arrival: Arrival) -> Drawn:
    """Raises a ValueError that says why the message is no usable sample."""
    body, wait = unstamp(arrival.payload)
    if len(body) > MAX_SAMPLE_BYTES:
        raise ValueError(f"over {MAX_SAMPLE_BYTES} bytes")
    try:
        sample = Sample.model_validate_json(body)
    except ValidationError as error:
        raise ValueError(first_problem(error)) from None
    if sample.device != arrival.sender:
        raise ValueError("names another device than its topic")
    latest = arrival.received - wait.seconds
    earliest = latest - 2 * DAY if wait.exact else EARLIEST_CLOCK  # a frame may wait a day for its slot to end
    keys = f"{sample.boot}/{sample.sequence}/{sample.device}", hashlib.sha256(to_json(sample.classes)).hexdigest()
    return Drawn(*keys, sample, sample.time if earliest <= sample.time <= latest else latest, arrival.received)


def store_samples(connection: Connection, drawn: Sequence[Drawn]) -> None:
    insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
    for key, names in sorted({one.class_list: one.sample.classes for one in drawn}.items()):
        connection.execute(insert(class_lists).on_conflict_do_nothing(), {"key": key, "names": names})
    for key, class_list, sample, time, received in sorted(drawn, key=lambda one: one.key):
        row = sample.model_dump(include=set(samples.c.keys())) | {
            "key": key,
            "time": time,
            "received": received,
            "class_list": class_list,
            "stratum": 4 * int(received // DAY) + (sample.probability < HARD),
            "lot": random.random(),
            "wanted": 0,
            "pending": False,
            "gold": False,
        }
        if new := connection.scalar(insert(samples).on_conflict_do_nothing().returning(samples.c.id), row):
            picture = {"width": sample.width, "height": sample.height, "data": sample.image}
            connection.execute(images.insert(), {"sample": new, "received": received} | picture)


def delete_images(engine: Engine, cutoff: float) -> None:
    """A few at a time, so that reports do not wait for the database."""
    oldest = select(images.c.sample).where(images.c.received < cutoff).limit(DELETE_AT_ONCE)
    while True:
        with engine.begin() as connection:
            if not (expired := connection.scalars(oldest).all()):
                return
            if engine.name == "sqlite":
                connection.exec_driver_sql("PRAGMA secure_delete=ON")  # or the pixels stay in the file's free pages
            connection.execute(samples.update().where(samples.c.id.in_(expired)).values(wanted=None, gold=False))
            connection.execute(images.delete().where(images.c.sample.in_(expired)))
