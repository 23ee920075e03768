"""Storing the frames that devices send, and deleting their images in time."""

import hashlib
import random
from collections.abc import Sequence

from pydantic_core import to_json
from sqlalchemy import Connection, Engine, select

from sightcheck.fleet.arrivals import Arrival
from sightcheck.fleet.audits.schema import class_lists, contrasts, images, samples
from sightcheck.fleet.bulk import DELETE_AT_ONCE, Row, erase, insert_unless_known
from sightcheck.fleet.image_messages import read_images
from sightcheck.runtime.common.clock import DAY, EARLIEST_CLOCK
from sightcheck.runtime.messages.audit_sample import MAX_SAMPLE_BYTES, Sample
from sightcheck.runtime.messages.contrast import Contrast

HARD = 0.8
"""A frame is hard if the oracle gives the model less."""


def read_sample(arrival: Arrival) -> Row:
    """Raises a ValueError that says why the message is no usable sample."""
    sample, wait = read_images(arrival, Sample, MAX_SAMPLE_BYTES)
    latest = arrival.received - wait.seconds
    earliest = latest - 2 * DAY if wait.exact else EARLIEST_CLOCK  # a frame may wait a day for its slot to end
    return sample.model_dump() | {
        "key": f"{sample.boot}/{sample.sequence}/{sample.device}",
        "site": sample.site or None,
        "time": sample.time if earliest <= sample.time <= latest else latest,
        "received": arrival.received,
        "class_list": hashlib.sha256(to_json(sample.classes)).hexdigest(),
        "stratum": 4 * int(arrival.received // DAY) + (sample.probability < HARD),
    }


def store_samples(connection: Connection, drawn: Sequence[Row]) -> None:
    """Each table takes those fields of a row that it has columns for."""
    for key, names in sorted({row["class_list"]: row["classes"] for row in drawn}.items()):
        connection.execute(insert_unless_known(connection, class_lists), {"key": key, "names": names})
    for row in sorted(drawn, key=lambda row: row["key"]):
        unanswered = row | {"lot": random.random(), "wanted": 0, "pending": False, "gold": False}
        if new := connection.scalar(insert_unless_known(connection, samples).returning(samples.c.id), unanswered):
            connection.execute(images.insert(), row | {"sample": new, "data": row["image"]})
            if row["candidate"]:
                connection.execute(contrasts.insert(), _contrast(row) | {"sample": new})


def _contrast(row: Row) -> Row:
    disputed = Contrast(*answer["sums"]).differing if (answer := row["candidate_answer"]) else 0
    own = {"candidate": row["candidate"], "disputed": disputed, "answer": answer}
    return Contrast(*row["candidate_sums"])._asdict() | own


def delete_images(engine: Engine, cutoff: float) -> None:
    """A few at a time, so that reports do not wait for the database."""
    oldest = select(images.c.sample).where(images.c.received < cutoff).limit(DELETE_AT_ONCE)
    while True:
        with engine.begin() as connection:
            if not (expired := connection.scalars(oldest).all()):
                return
            connection.execute(samples.update().where(samples.c.id.in_(expired)).values(wanted=None, gold=False))
            erase(connection, images, images.c.sample.in_(expired))
