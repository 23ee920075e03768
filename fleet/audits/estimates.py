"""The corrected estimate of a device, a site or a model version over a period, from the stored audits."""

from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, Double, func, select

from sightcheck.fleet.arrivals import read_fields
from sightcheck.fleet.audits.recall import Audited, audited_recall
from sightcheck.fleet.audits.schema import class_lists, samples
from sightcheck.fleet.rollup import HOUR
from sightcheck.fleet.schema import devices, hours
from sightcheck.runtime.messages.audit_sample import WHOLE_IMAGE
from sightcheck.runtime.messages.protocol import Label

if TYPE_CHECKING:
    from sightcheck.fleet.audits.correction import Corrected

USUAL_REACH = 0.05
"""How far the label-free interval reaches to each side, where no report says."""
AUDITED = samples.c.evidence.is_not(None)


class Scope(BaseModel):
    """With nothing set, the fleet."""

    device: Label | None = None
    site: Label | None = None
    model: Label | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        return [samples.c[name] == value for name in Scope.model_fields if (value := getattr(self, name))]


class Figure(NamedTuple):
    estimate: float
    low: float
    high: float


class Comparison(NamedTuple):
    """Both figures are for the same frames: those from which the samples of this period were drawn."""

    start: float
    end: float
    drawn: int
    audited: int
    label_free: Figure
    corrected: "Corrected"

    @property
    def figure(self) -> Figure:
        return Figure(self.corrected.estimate, *self.corrected.interval())


class AuditEstimator:
    """Frames are handed out by lot over the whole fleet, so the share of each stratum that is done is the fleet's."""

    def __init__(self, connection: Connection, start: float) -> None:
        self._connection = connection
        last_answer = connection.scalar(select(func.max(samples.c.answered))) or 0
        # Frames that came after the last answer have had no chance yet.
        self._offered = samples.c.received <= last_answer
        shares = select(samples.c.stratum, func.count(samples.c.evidence), func.count()).group_by(samples.c.stratum)
        rows = connection.execute(shares.where(self._offered, samples.c.time >= start)) if last_answer else ()
        self._done = {stratum: audited / drawn for stratum, audited, drawn in rows if audited}

    def recalls(self, scope: Scope, start: float, end: float) -> dict[str, Figure | None]:
        """For each class that the audited devices watch."""
        sample = samples.c
        within = [*scope.conditions(), sample.time.between(start, end), AUDITED, sample.stratum.in_(self._done)]
        bodies = select(devices.c.body).where(devices.c.device.in_(select(sample.device).where(*within)))
        watched = {name for body in self._connection.scalars(bodies) for name in read_fields(body).rare or ()}
        if not watched:
            return {}
        names, audits = {row.key: row.names for row in self._connection.execute(select(class_lists))}, []
        for row in self._connection.execute(select(samples).where(*within, sample.question == WHOLE_IMAGE)):
            own = [None if index is None else names[row.class_list][index] for index in row.predictions + row.labels]
            audits.append(Audited(1 / (row.chance * self._done[row.stratum]), *own))
        return {name: Figure(*recall) if (recall := audited_recall(name, audits)) else None for name in sorted(watched)}

    def compare(self, scope: Scope, start: float, end: float) -> Comparison | None:
        """None until a frame has been audited."""
        sample, within = samples.c, [*scope.conditions(), self._offered, samples.c.time.between(start, end)]
        audited = select(sample.device, sample.chance, sample.stratum, sample.probability, sample.evidence)
        audited = audited.where(*within, sample.answered.is_not(None), AUDITED, sample.stratum.in_(self._done))
        if not self._done or not (rows := self._connection.execute(audited).all()):
            return None
        import numpy as np  # a collector without audits never loads it

        from sightcheck.fleet.audits.correction import Audits, correct

        unseen = func.coalesce(func.sum(1 / sample.chance).filter(sample.stratum.not_in(self._done)), 0)
        mean = (func.sum(sample.frames * sample.label_free) / func.sum(sample.frames)).cast(Double)
        sums = select(func.min(sample.time), func.max(sample.time), func.count(), mean, unseen).where(*within)
        first, last, drawn, label_free, unseen_frames = self._connection.execute(sums).one()
        # Beside frames with several answers, a frame's one answer stands for all of them.
        points = max(len(row.evidence) for row in rows)
        evidence = np.array([(row.evidence * points)[:points] for row in rows], float)
        chance = np.array([row.chance * self._done[row.stratum] for row in rows])
        audits = Audits(chance, np.array([row.probability for row in rows]), evidence)
        if not (corrected := correct(audits, label_free, unseen_frames)):
            return None

        weight = func.nullif(func.sum(hours.c.denominator), 0)
        reach = select(func.sum(hours.c.below) / weight, func.sum(hours.c.above) / weight).where(
            hours.c.device.in_({row.device for row in rows}), hours.c.hour.between(int(first) - HOUR, int(last))
        )
        below, above = (USUAL_REACH if side is None else side for side in self._connection.execute(reach).one())
        figure = Figure(label_free, max(0, label_free - below), min(1, label_free + above))
        return Comparison(first, last, drawn, len(rows), figure, corrected)
