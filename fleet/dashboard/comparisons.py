"""Keeps `comparisons` current: two model versions on the same frames, or on the same cameras around a rollout."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import ColumnElement, Connection, Engine, Executable, case, func, select

from sightcheck.fleet.audits.estimates import Figure, Scope
from sightcheck.fleet.bulk import Row, insert_rows
from sightcheck.fleet.dashboard.candidates import SiteVerdict, label_free_verdicts, with_audits
from sightcheck.fleet.rollup import HOUR
from sightcheck.fleet.schema import RATIO, comparisons, devices, hours
from sightcheck.runtime.common.clock import DAY

COMPARE_SECONDS = 20.0
DAYS = 3
"""How far before and after a camera's change of model its hours are compared."""
SHORTEST_PAUSE = 600
UNKNOWN = dict.fromkeys(Figure._fields)


def compare_versions(engine: Engine, now: float) -> None:
    with engine.connect() as connection:
        rows = [*_paired(connection, now), *_before_and_after(connection, now)]
    rows.sort(key=lambda row: [row[key.name] for key in comparisons.primary_key])  # so that collectors do not deadlock
    with engine.begin() as connection:
        insert_rows(connection, comparisons, [row | {"computed": now} for row in rows], _better_founded)


def _better_founded(new: Any) -> Row:
    """Cameras leave a comparison as they move on to another model. What all of them showed must stay."""
    kept = comparisons.c
    figures = [column for column in kept if not column.primary_key and column is not kept.relabelled]
    columns = {column.name: case((new.evidence >= kept.evidence, new[column.name]), else_=column) for column in figures}
    return columns | {"computed": new.computed}


def _paired(connection: Connection, now: float) -> Iterator[Row]:
    """A trial keeps its fullest label-free figure. Its audits are read anew, as labels change after it has ended."""
    running = {each.pairing: each for each in label_free_verdicts(connection, Scope())}
    trials = {pairing: (each, now) for pairing, each in running.items()}
    for row in connection.execute(select(comparisons).where(comparisons.c.paired)):
        label_free = row.label_free and Figure(*from_json(row.label_free))
        kept = SiteVerdict(row.site or None, row.old_model, row.new_model, row.cameras, row.evidence, None, label_free)
        if kept.pairing in running and running[kept.pairing].frames >= kept.frames:
            continue
        trials.pop(kept.pairing, None)
        if row.relabelled > row.computed - COMPARE_SECONDS:  # a review takes a moment to commit
            trials[kept.pairing] = kept, row.time
    earliest = min((time for _, time in trials.values()), default=now)
    for found in with_audits(connection, [each for each, _ in trials.values()], Scope(), earliest):
        key = {"site": found.site or "", "old_model": found.model, "new_model": found.candidate, "paired": True}
        basis: Row = {"cameras": found.devices, "evidence": found.frames, "early": False, "audited": found.by_audits}
        basis["label_free"] = found.label_free and to_json(found.label_free).decode()
        yield key | basis | (found.figure._asdict() if found.figure else UNKNOWN) | {"time": trials[found.pairing][1]}


def _before_and_after(connection: Connection, now: float) -> Iterator[Row]:
    kept, changed, its_site = comparisons.c, devices.c.replaced_at, func.coalesce(devices.c.site, "")
    rollout = its_site.label("site"), devices.c.replaced.label("old_model"), devices.c.model.label("new_model")
    same = (kept.site == its_site) & (kept.old_model == devices.c.replaced) & (kept.new_model == devices.c.model)
    rollouts = (
        select(*rollout, func.min(changed), func.max(changed), func.max(kept.computed))
        .outerjoin_from(devices, comparisons, same & ~kept.paired)
        .where(changed.is_not(None))
        .group_by(*rollout)
    )
    for site, old, new, first, latest, computed in connection.execute(rollouts).all():
        if computed is None or _is_due(latest, computed, now):
            query = _differences((its_site == site) & (devices.c.replaced == old) & (devices.c.model == new))
            cameras = connection.execute(query).all()
            key = {"site": site, "old_model": old, "new_model": new, "paired": False}
            basis = {"cameras": len(cameras), "evidence": int(sum(camera.hours for camera in cameras))}
            figure = _pooled(cameras)._asdict() if cameras else UNKNOWN
            basis |= {"early": now - first < DAY, "audited": False}
            yield key | basis | figure | {"label_free": None, "time": latest}


def _is_due(changed: float, computed: float, now: float) -> bool:
    """The older a rollout, the less a further hour moves its figure. Backlogs get as long again as it is compared."""
    age = computed - changed
    return age < 2 * DAYS * DAY and now - computed >= max(SHORTEST_PAUSE, age / 8)


def _differences(chosen: ColumnElement[bool]) -> Executable:
    """For each camera, both models' figures over the hours of the day that both have seen, weighted alike."""
    hour, changed = hours.c, devices.c.replaced_at
    sides = {
        "old": (hour.model == devices.c.replaced) & (hour.hour <= changed),
        "new": (hour.model == devices.c.model) & (hour.hour > changed - HOUR),
    }
    sums = [func.sum(hour[name]).filter(own).label(f"{side}_{name}") for side, own in sides.items() for name in RATIO]
    start = (changed - DAYS * DAY).cast(hour.hour.type)
    could_see = hour.camera_troubles + hour.view_troubles == 0
    by_hour = (
        select(hour.device, func.count().label("hours"), *sums)
        .join_from(devices, hours, (hour.device == devices.c.device) & hour.hour.between(start, start + 2 * DAYS * DAY))
        .where(chosen, could_see, hour.denominator >= 1)
        .group_by(hour.device, hour.hour % DAY)
        .subquery()
        .c
    )
    # An hour counts about as much as the model that saw less in it.
    weight = by_hour.old_denominator * by_hour.new_denominator / (by_hour.old_denominator + by_hour.new_denominator)
    means = [
        (func.sum(weight * by_hour[name] / by_hour[f"{side}_denominator"]) / func.sum(weight)).label(name)
        for side in sides
        for name in (f"{side}_numerator", f"{side}_below", f"{side}_above")
    ]
    return select(func.sum(by_hour.hours).label("hours"), *means).where(weight.is_not(None)).group_by(by_hour.device)


def _pooled(cameras: Any) -> Figure:
    """Each bundle has a bias of its own, and all cameras share it. So more of them do not narrow the interval."""
    difference = fmean(each.new_numerator - each.old_numerator for each in cameras)
    below = fmean(math.hypot(each.new_below, each.old_above) for each in cameras)
    above = fmean(math.hypot(each.new_above, each.old_below) for each in cameras)
    return Figure(difference, difference - below, difference + above)
