"""Which frame a labeller gets next, and taking their answer."""

import random
import secrets
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Select, case, func, select

from sightcheck.fleet.audits.labellers import answers_count
from sightcheck.fleet.audits.questions import ASKING
from sightcheck.fleet.audits.schema import PREFIXES, class_lists, labellers, samples, spare_answers, tasks

GOLD_SHARE = 0.1
LEASE_SECONDS = 600.0
"""How long a task is kept from others with the same job."""
USUAL_ANSWERS, MOST_ANSWERS = 3, 5
"""Past the first number, an unsettled frame goes only to the best labellers."""
SUITED_SHARE = 0.75


def lock_labeller(connection: Connection, labeller: int) -> None:
    """Their two tabs might otherwise be given one frame twice, or both answer it."""
    connection.execute(labellers.update().where(labellers.c.id == labeller).values(tasks=labellers.c.tasks))


def next_task(connection: Connection, labeller: Any, now: float) -> str | None:
    """An unanswered task comes back, so that reloading the page skips no frame."""
    lock_labeller(connection, labeller.id)
    theirs = tasks.c.labeller == labeller.id
    unanswered = (
        select(tasks.c.id).join(samples, samples.c.id == tasks.c.sample).where(theirs, tasks.c.answered.is_(None))
    )
    if task := connection.scalar(unanswered.where(samples.c.gold | samples.c.wanted.is_not(None)).limit(1)):
        return str(task)

    given = select(tasks.c.id).where(tasks.c.sample == samples.c.id)
    sample = None
    # A flagged labeller's answers do not count, so they get only gold, by which they can clear their name.
    counted = answers_count(labeller, labeller.flag)
    if not labeller.trusted and (not counted or random.random() < GOLD_SHARE):
        gold = select(samples).where(samples.c.gold, ~given.where(theirs).exists())
        sample = connection.execute(gold.order_by(func.random()).limit(1)).first()
    if counted and not sample:
        colleagues = select(labellers.c.id).where(labellers.c.job == labeller.job)
        leased = tasks.c.answered.is_(None) & (tasks.c.given > now - LEASE_SECONDS) & tasks.c.labeller.in_(colleagues)
        free = select(samples).where(samples.c.wanted.is_not(None), ~given.where(theirs | leased).exists())
        while sample := _choose(connection, free.with_for_update(skip_locked=True), labeller):
            if labeller.job == "training" or not count_spares(connection, [sample.id], now):
                break
    if not sample:
        return None

    prelabels = _prelabels(connection, sample) if labeller.job == "training" else None
    task = {"id": secrets.token_hex(16), "sample": sample.id, "labeller": labeller.id, "gold": sample.gold}
    connection.execute(tasks.insert(), task | {"prelabels": prelabels, "given": now})
    return str(task["id"])


def _choose(connection: Connection, free: Select[Any], labeller: Any) -> Any:
    """Unsettled frames come first, and then new ones by lot. Training starts at the far end, to repeat few audits."""
    careful, wanted = labeller.trusted or labeller.grade == "A", samples.c[f"{PREFIXES[labeller.job]}wanted"]
    unsettled = free.where(wanted.between(1, (MOST_ANSWERS if careful else USUAL_ANSWERS) - 1))
    if sample := connection.execute(unsettled.order_by(wanted.desc()).limit(1)).first():
        return sample
    new = free.where(wanted == 0).order_by(samples.c.lot if labeller.job == "audit" else samples.c.lot.desc()).limit(1)
    # Hard frames go to the best and easy ones to the rest, but not always: the estimate needs some of both kinds.
    if labeller.grade and not labeller.trusted and random.random() < SUITED_SHARE:
        sample = connection.execute(new.where(samples.c.stratum % 2 == int(careful))).first()
    return sample or connection.execute(new).first()


def _prelabels(connection: Connection, sample: Any) -> list[Any]:
    """Half of the gold tasks get wrong pre-labels."""
    asking = ASKING[sample.question]
    if not sample.gold:
        return asking.predicted(sample)
    prelabels = list(sample.labels)
    if random.random() < 0.5:
        classes = len(class_names(connection, sample.class_list))
        for place in random.sample(range(len(prelabels)), -(-len(prelabels) // 3)):
            prelabels[place] = asking.spoilt(sample, place, classes)
    return prelabels


def class_names(connection: Connection, key: str) -> list[str]:
    return list(connection.execute(select(class_lists.c.names).where(class_lists.c.key == key)).scalar_one())


def take_answer(connection: Connection, task: Any, labels: list[Any], actions: list[Any], now: float) -> None:
    """Nobody else gets the frame until a review finds it still unsettled."""
    changes = {"labels": labels, "actions": (task.actions or [])[-100:] + actions, "answered": task.answered or now}
    prefix = PREFIXES["audit" if task.prelabels is None else "training"]
    news = {f"{prefix}wanted": None, f"{prefix}answered": now, "pending": True}
    connection.execute(samples.update().where(samples.c.id == task.sample).values(news))
    connection.execute(tasks.update().where(tasks.c.id == task.id).values(changes))


def count_spares(connection: Connection, reached: Sequence[int], now: float) -> bool:
    """Takes the blind answers that have waited for the draw to reach their frames. Returns whether there were any."""
    waiting = spare_answers.delete().where(spare_answers.c.blind, spare_answers.c.sample.in_(reached))
    for spare in (spares := connection.execute(waiting.returning(spare_answers)).all()):
        count_answer(connection, spare.sample, spare.labeller, spare.labels, now)
    return bool(spares)


def count_answer(connection: Connection, sample: int, labeller: int, labels: list[Any], now: float) -> None:
    """A blind answer from a tool, which takes the place of that labeller's earlier one."""
    own = {"sample": sample, "labeller": labeller}
    if connection.scalar(select(tasks.c.labels).filter_by(**own)) != labels:
        connection.execute(tasks.delete().filter_by(**own))
        task = {"id": secrets.token_hex(16), "gold": False, "given": now, "answered": now, "actions": []}
        connection.execute(tasks.insert(), own | task | {"labels": labels})
        answered = case((samples.c.answered > now, samples.c.answered), else_=now)
        changes = {"wanted": None, "pending": True, "answered": answered}
        connection.execute(samples.update().where(samples.c.id == sample).values(changes))
