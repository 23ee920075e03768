"""Quality control of the stored answers: each labeller's standing, and each frame's label or need for another."""

import time
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np
from sqlalchemy import Connection, Engine, bindparam, select

from sightcheck.fleet.audits.assignment import MOST_ANSWERS
from sightcheck.fleet.audits.conduct import Truths, gold_scores, prelabel_flags
from sightcheck.fleet.audits.labellers import answers_count
from sightcheck.fleet.audits.schema import class_lists, images, labellers, samples, tasks
from sightcheck.fleet.audits.screening import MIN_TASKS, Standing, standing_of
from sightcheck.fleet.audits.verdicts import Rows, Verdict, weigh_answers
from sightcheck.fleet.bulk import Row
from sightcheck.runtime.common.clock import DAY

LATEST_SAMPLES = 5000
"""Older samples keep the result of their last review."""
SURE = 0.95
CROSS_CHECK = 10
"""One frame in so many gets two answers even if its label is sure, or a labeller could turn careless unnoticed."""
CERTAIN = 1e9
UNKNOWN = Verdict(None, 0, None)


def review(engine: Engine) -> None:
    with engine.begin() as connection:
        connection.execute(samples.update().where(samples.c.pending).values(pending=False))
        _mark_finished(connection, int(time.time() // DAY))
    with engine.connect() as connection:
        has_image = select(images.c.sample).where(images.c.sample == samples.c.id).exists().label("has_image")
        latest = select(samples, has_image).where(samples.c.answered.is_not(None)).order_by(samples.c.answered.desc())
        frames = {row.id: row for row in connection.execute(latest.limit(LATEST_SAMPLES))}
        done = select(tasks).where(tasks.c.sample.in_(frames), tasks.c.answered.is_not(None))
        answered = connection.execute(done.order_by(tasks.c.answered)).all()
        people = {row.id: row for row in connection.execute(select(labellers))}
        lists = select(class_lists).where(class_lists.c.key.in_({frame.class_list for frame in frames.values()}))
        names = {row.key: row.names for row in connection.execute(lists)}

    trusted = {key for key, person in people.items() if person.trusted and person.overrule != "barred"}
    truths: Truths = {task.sample: task.labels for task in answered if task.labeller in trusted}
    crowd = [task for task in answered if not people[task.labeller].trusted]
    flags = prelabel_flags(crowd, truths)
    verdicts, standings = weigh_answers(answered, frames, names, people, truths, flags) if crowd else ({}, {})
    grades = _grade(answered, standings, gold_scores(crowd, truths), flags, people)

    counted = defaultdict(list)
    for task in answered:
        if answers_count(people[task.labeller], grades[task.labeller]["flag"]):
            counted[task.sample].append(task.labeller in trusted or bool(grades[task.labeller]["grade"]))
    changes = []
    for key, frame in sorted(frames.items()):
        points = [verdicts.get((key, point), UNKNOWN) for point in range(len(frame.predictions))]
        if key in truths:
            pairs = zip(truths[key], frame.predictions, strict=True)
            points = [UNKNOWN if label is None else Verdict(label, 1, CERTAIN * (label == own)) for label, own in pairs]
        result = _settle(frame, points, counted[key], key in truths)
        if any(getattr(frame, name) != value for name, value in result.items()):
            changes.append(result | {"row": key, "as_of": frame.answered})
    with engine.begin() as connection:
        if changes:
            unchanged = (samples.c.id == bindparam("row")) & (samples.c.answered == bindparam("as_of"))
            connection.execute(samples.update().where(unchanged), changes)
    with engine.begin() as connection:
        for key, grade in sorted(grades.items()):
            connection.execute(labellers.update().where(labellers.c.id == key), grade)


def _mark_finished(connection: Connection, today: int) -> None:
    """When no new frame is left, those done so far must not stand in for the day's later ones, which may differ."""
    if not connection.scalar(select(samples.c.id).where(samples.c.wanted == 0).limit(1)):
        done = samples.c.answered >= today * DAY, samples.c.stratum.in_((4 * today, 4 * today + 1))
        connection.execute(samples.update().where(*done).values(stratum=samples.c.stratum + 2))


def _grade(
    answered: Sequence[Any],
    standings: dict[int, Standing],
    gold: dict[int, list[float]],
    flags: dict[int, str],
    people: Rows,
) -> dict[int, Row]:
    """By gold tasks once there are enough, and until then by agreement with the others."""
    seconds, grades = defaultdict(list), {}
    for task in answered:
        seconds[task.labeller].append(task.answered - task.given)
    for key, times in seconds.items():
        grades[key] = {"tasks": len(times), "seconds": median(times), "skill": None, "grade": None, "flag": None}
        if key in standings and not people[key].trusted:
            standing, scores = standings[key], gold.get(key, [])
            if len(scores) >= MIN_TASKS:
                standing = standing_of(standing.worker, len(times), sum(scores), len(scores), standing.flag)
            flag = flags.get(key, standing.flag)
            grades[key] |= {"skill": standing.skill, "grade": "C" if flag else standing.grade, "flag": flag}
    return grades


def _settle(frame: Any, points: list[Verdict], counted: list[bool], trusted: bool) -> Row:
    """`counted` has an entry for each answer that counts: whether we know how good its labeller is."""
    sure = np.mean([point.confidence for point in points]) >= SURE and len(counted) > (frame.id % CROSS_CHECK == 0)
    labels = [point.label if point.confidence >= SURE and any(counted) else None for point in points]
    settled = trusted or (sure and any(counted)) or len(counted) >= MOST_ANSWERS
    return {
        "wanted": len(counted) if frame.has_image and not settled else None,
        "gold": frame.has_image and trusted and None not in labels,
        "labels": labels,
        "evidence": [point.evidence for point in points] if frame.job == "audit" and any(counted) else None,
    }
