"""Drawn frames as a collector receives them, and simulated labellers who work through its database."""

import itertools
import time

import cv2
import numpy as np
from sqlalchemy import select

from sightcheck.fleet.arrivals import Arrival
from sightcheck.fleet.audits.assignment import next_task, take_answer
from sightcheck.fleet.audits.labellers import NewLabeller, add_labeller
from sightcheck.fleet.audits.schema import labellers, samples, tasks
from sightcheck.runtime.messages.audit_sample import Sample
from sightcheck.runtime.messages.protocol import topic

CLASSES = ["cat", "dog", "fox", "owl"]
IMAGE = cv2.imencode(".png", np.full((24, 32, 3), 128, np.uint8))[1].tobytes()
_sequence = itertools.count(1)


def drawn(received=None, **changes):
    received = received or time.time()
    fields = {"boot": "b", "sequence": next(_sequence), "device": "gate", "site": "north", "model": "v1"}
    fields |= {"time": received, "chance": 0.01, "probability": 0.95, "frames": 100, "label_free": 0.95}
    fields |= {"classes": CLASSES, "points": [], "predictions": [0], "width": 32, "height": 24, "image": IMAGE}
    sample = Sample(**fields | changes)
    return Arrival(topic(sample.device, "sample"), sample.model_dump_json().encode(), received)


def drawn_boxes(boxes=(), **changes):
    """`boxes` are rows of corners and a class, which the oracle trusts."""
    found = [(*box, 0.8, 0.9)[:7] for box in boxes]
    means = {"mean_right": 1.8, "mean_found": 2, "mean_missed": 0.2, "missed": 0.2}
    return drawn(**{"question": "boxes", "predictions": [], "boxes": found} | means | changes)


def hire(engine, name, **settings):
    with engine.begin() as connection:
        return add_labeller(connection, NewLabeller(name=name, **settings))[0]


def work(engine, labeller, answer, count=10**6, seconds=5):
    """`answer` takes the sample's and the task's rows, and gives the labels. Returns the tasks that were done."""
    done = []
    with engine.begin() as connection:
        person = connection.execute(select(labellers).where(labellers.c.id == labeller)).one()
        while len(done) < count and (key := next_task(connection, person, time.time())):
            task = connection.execute(select(tasks).where(tasks.c.id == key)).one()
            labels = answer(connection.execute(select(samples).where(samples.c.id == task.sample)).one(), task)
            action = "label" if task.prelabels is None else "accept" if labels == task.prelabels else "relabel"
            take_answer(connection, task, labels, [{"action": action, "seconds": seconds}], time.time())
            done.append(task)
    return done


def rows(engine, table):
    with engine.connect() as connection:
        return connection.execute(select(table).order_by(*table.primary_key)).all()
