"""Quality control of the stored answers: each labeller's standing, and each frame's label or need for another."""

import time
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import Any

from sqlalchemy import Connection, Engine, bindparam, select

from sightcheck.fleet.audits.assignment import MOST_ANSWERS
from sightcheck.fleet.audits.box_verdicts import BoxJury
from sightcheck.fleet.audits.conduct import haste_flags, prelabel_flags
from sightcheck.fleet.audits.jury import Jury, Outcome, Rows, Truths
from sightcheck.fleet.audits.labellers import answers_count
from sightcheck.fleet.audits.schema import PREFIXES, class_lists, images, labellers, samples, tasks
from sightcheck.fleet.audits.screening import MIN_TASKS, Standing, standing_of
from sightcheck.fleet.audits.verdicts import ClassJury
from sightcheck.fleet.bulk import Row
from sightcheck.fleet.schema import comparisons
from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.messages.audit_sample import AT_POINTS, WHOLE_IMAGE, WITH_BOXES

LATEST_SAMPLES = 5000
"""An older sample keeps the result of its last review, until it is pending again."""
CROSS_CHECK = 10
"""One frame in so many gets two answers even if its label is sure, or a labeller could turn careless unnoticed."""
JURIES: dict[str, type[Jury]] = {WHOLE_IMAGE: ClassJury, AT_POINTS: ClassJury, WITH_BOXES: BoxJury}


def review(engine: Engine) -> None:
    with engine.begin() as connection:
        some = select(samples.c.id).where(samples.c.pending).limit(LATEST_SAMPLES // 2)
        news = connection.scalars(some).all()
        connection.execute(samples.update().where(samples.c.id.in_(news)).values(pending=False))
        _mark_finished(connection, int(time.time() // DAY))
    with engine.connect() as connection:
        has_image = select(images.c.sample).where(images.c.sample == samples.c.id).exists().label("has_image")
        every, times = select(samples, has_image), [samples.c[f"{prefix}answered"] for prefix in PREFIXES.values()]
        parts = [every.where(last.is_not(None)).order_by(last.desc()).limit(LATEST_SAMPLES) for last in times]
        frames = {
            row.id: row for part in (*parts, every.where(samples.c.id.in_(news))) for row in connection.execute(part)
        }
        done = select(tasks).where(tasks.c.sample.in_(frames), tasks.c.answered.is_not(None))
        answered = connection.execute(done.order_by(tasks.c.answered)).all()
        people = {row.id: row for row in connection.execute(select(labellers))}
        lists = select(class_lists).where(class_lists.c.key.in_({frame.class_list for frame in frames.values()}))
        names = {row.key: row.names for row in connection.execute(lists)}

    grades = dict[int, Row]()
    for job, prefix in PREFIXES.items():
        own_grades, results = _review_job(job, answered, frames, names, people)
        grades |= own_grades
        changes = [
            result | {"row": key, "as_of": getattr(frames[key], f"{prefix}answered")}
            for key, result in sorted(results.items())
            if any(getattr(frames[key], name) != value for name, value in result.items())
        ]
        if changes:
            unchanged = (samples.c.id == bindparam("row")) & (samples.c[f"{prefix}answered"] == bindparam("as_of"))
            with engine.begin() as connection:
                connection.execute(samples.update().where(unchanged), changes)
                _reopen_comparisons(connection, [frames[change["row"]] for change in changes])
    with engine.begin() as connection:
        for key, grade in sorted(grades.items()):
            connection.execute(labellers.update().where(labellers.c.id == key), grade)


def _review_job(
    job: str, every: Sequence[Any], frames: Rows, names: dict[str, list[str]], people: Rows
) -> tuple[dict[int, Row], dict[int, Row]]:
    """The new values of its labellers and of its frames. Of the other job, it sees only the trusted blind answers."""
    trusted = {key for key, person in people.items() if person.trusted and person.overrule != "barred"}
    own = [task for task in every if people[task.labeller].job == job]
    frames = {task.sample: frames[task.sample] for task in own}
    blind = [task for task in every if task.labeller in trusted and task.prelabels is None and task.sample in frames]
    answered = own if job == "audit" else own + blind
    known: Truths = {task.sample: task.labels for task in blind}
    truths = {task.sample: task.labels for task in own if task.labeller in trusted} | known
    crowd = [task for task in own if not people[task.labeller].trusted]
    flags = prelabel_flags(crowd, known) | haste_flags(crowd, frames)
    juries = []
    for kind in dict.fromkeys(JURIES.values()):
        its = {key: frame for key, frame in frames.items() if JURIES[frame.question] is kind}
        juries.append(kind([task for task in answered if task.sample in its], its, names, people, truths, flags))
    gold = defaultdict(list)
    for task in crowd:
        if task.gold and task.sample in known:
            gold[task.labeller].append(JURIES[frames[task.sample].question].gold_score(task.labels, known[task.sample]))
    grades = _grade(own, [jury.standings() for jury in juries], gold, flags, people)

    counted = defaultdict(list)
    for task in own:
        if answers_count(people[task.labeller], grades[task.labeller]["flag"]):
            counted[task.sample].append(task)
    results = {}
    for key, outcome in (pair for jury in juries for pair in jury.outcomes(counted).items()):
        graded = [task.labeller in trusted or bool(grades[task.labeller]["grade"]) for task in counted[key]]
        results[key] = _settle(frames[key], outcome, graded, key in truths)
    if job == "audit":
        return grades, results
    # Those who see the same pre-labels agree without looking, so only gold shows their skill.
    for key, grade in grades.items():
        if len(gold[key]) < MIN_TASKS and not grade["flag"]:
            grade |= {"skill": None, "grade": None}
    return grades, {
        key: {f"training_{name}": new[name] for name in ("wanted", "labels")} for key, new in results.items()
    }


def _reopen_comparisons(connection: Connection, changed: Sequence[Any]) -> None:
    """Those of a candidate's trial that these frames may belong to."""
    row, models = comparisons.c, {frame.model for frame in changed}
    theirs = row.paired, row.old_model.in_(models), row.time > min(frame.time for frame in changed) - DAY
    for key in sorted(connection.execute(select(*comparisons.primary_key).where(*theirs))):  # so as not to deadlock
        connection.execute(comparisons.update().filter_by(**key._asdict()).values(relabelled=time.time()))


def _mark_finished(connection: Connection, today: int) -> None:
    """When no new frame is left, those done so far must not stand in for the day's later ones, which may differ."""
    if not connection.scalar(select(samples.c.id).where(samples.c.wanted == 0).limit(1)):
        done = samples.c.answered >= today * DAY, samples.c.stratum.in_((4 * today, 4 * today + 1))
        connection.execute(samples.update().where(*done).values(stratum=samples.c.stratum + 2))


def _grade(
    answered: Sequence[Any],
    standings: list[dict[int, Standing]],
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
        # Of one who answers several kinds of question, a flag comes first, and then the kind that they did most.
        own = sorted((each[key] for each in standings if key in each), key=lambda one: (not one.flag, -one.tasks))
        if own and not people[key].trusted:
            standing, scores = own[0], gold.get(key, [])
            if len(scores) >= MIN_TASKS:
                standing = standing_of(standing.worker, len(times), sum(scores), len(scores), standing.flag)
            flag = flags.get(key, standing.flag)
            grades[key] |= {"skill": standing.skill, "grade": "C" if flag else standing.grade, "flag": flag}
    return grades


def _settle(frame: Any, outcome: Outcome, graded: list[bool], trusted: bool) -> Row:
    """`graded` has an entry for each answer that counts: whether we know how good its labeller is."""
    sure = outcome.sure and len(graded) > (frame.id % CROSS_CHECK == 0)
    labels = outcome.labels if any(graded) else [None] * max(1, len(frame.predictions))
    settled = trusted or (sure and any(graded)) or len(graded) >= MOST_ANSWERS
    return {
        "wanted": len(graded) if frame.has_image and not settled else None,
        "gold": frame.has_image and trusted and bool(labels) and None not in labels,  # an empty frame tests nobody
        "labels": labels,
        "evidence": outcome.evidence if any(graded) else None,
    }
