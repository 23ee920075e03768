"""The corrected estimate of a device, a site or a model version over a period, from the stored audits."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, Double, exists, func, select

from sightcheck.fleet.arrivals import read_fields
from sightcheck.fleet.audits.recall import Audited, audited_recall
from sightcheck.fleet.audits.schema import USUAL_CHANCE, class_lists, samples
from sightcheck.fleet.rollup import HOUR
from sightcheck.fleet.schema import devices, hour_figures, hours
from sightcheck.runtime.common.wilson import NORMAL_90
from sightcheck.runtime.messages.audit_sample import WHOLE_IMAGE, WITH_BOXES
from sightcheck.runtime.messages.figures import ACCURACY, MEASURES
from sightcheck.runtime.messages.protocol import Label

USUAL_REACH = 0.05
"""How far the label-free interval reaches to each side, where no report says."""
HEADLINES = (ACCURACY, *MEASURES.values())
"""The figures that a report calls its accuracy."""
AUDITED = samples.c.evidence.is_not(None)
USUAL = USUAL_CHANCE > 0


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


class Correction(Protocol):
    @property
    def estimate(self) -> float: ...

    @property
    def unknown(self) -> float:
        """The share on which the audits are silent."""

    def interval(self, z: float = NORMAL_90) -> tuple[float, float]: ...


class Drawn(NamedTuple):
    """The samples of one period, scope and kind of question."""

    start: float
    end: float
    total: int
    unseen: float
    """How many of the frames that they stand for had no chance of an answer."""
    label_free: float
    counts: list[float]
    """The means of the boxes expected to be right, the boxes found, and the objects expected to be missed."""
    audited: Sequence[Any]
    chances: list[float]
    """Of each audited one being drawn, and then answered."""
    has_estimate: bool


class Comparison(NamedTuple):
    """Both figures are for the same frames: those from which the samples of this period were drawn."""

    name: str
    start: float
    end: float
    drawn: int
    audited: int
    label_free: Figure | None
    """None if a bundle made without labels drew any of them."""
    corrected: Correction

    @property
    def figure(self) -> Figure:
        return Figure(self.corrected.estimate, *self.corrected.interval())


class AuditEstimator:
    """Frames are handed out by lot over the whole fleet, so the share of each stratum that is done is the fleet's."""

    def __init__(self, connection: Connection, start: float) -> None:
        self._connection = connection
        last_answer = connection.scalar(select(func.max(samples.c.answered))) or 0
        # Frames that came after the last answer have had no chance yet.
        self.offered = samples.c.received <= last_answer
        shares = select(samples.c.stratum, func.count(samples.c.evidence), func.count()).group_by(samples.c.stratum)
        rows = connection.execute(shares.where(self.offered, samples.c.time >= start)) if last_answer else ()
        self.done = {stratum: audited / drawn for stratum, audited, drawn in rows if audited}

    def recalls(self, scope: Scope, start: float, end: float) -> dict[str, Figure | None]:
        """For each class that the audited devices watch."""
        sample = samples.c
        within = [*scope.conditions(), sample.time.between(start, end), AUDITED, sample.stratum.in_(self.done)]
        bodies = select(devices.c.body).where(devices.c.device.in_(select(sample.device).where(*within)))
        watched = {name for body in self._connection.scalars(bodies) for name in read_fields(body).rare or ()}
        if not watched:
            return {}
        names, audits = {row.key: row.names for row in self._connection.execute(select(class_lists))}, []
        for row in self._connection.execute(select(samples).where(*within, USUAL, sample.question == WHOLE_IMAGE)):
            own = [None if index is None else names[row.class_list][index] for index in row.predictions + row.labels]
            audits.append(Audited(1 / (row.chance * row.usual_share * self.done[row.stratum]), *own))
        return {name: Figure(*recall) if (recall := audited_recall(name, audits)) else None for name in sorted(watched)}

    def compare(self, scope: Scope, start: float, end: float) -> Comparison | None:
        """The first of `figures`. None until a frame has been audited."""
        return next(iter(self.figures(scope, start, end).values()), None)

    def figures(self, scope: Scope, start: float, end: float) -> dict[str, Comparison]:
        """The accuracy of classifiers and segmenters, and then the F1, precision and recall of detectors."""
        within = [*scope.conditions(), self.offered, samples.c.time.between(start, end)]
        boxes, figures = samples.c.question == WITH_BOXES, {}
        for asked, correct in (~boxes, _correct_classes), (boxes, _correct_boxes):
            if drawn := self._drawn([*within, asked]):
                for name, (label_free, corrected) in correct(drawn).items():
                    figure = self._with_reach(name, label_free, drawn) if drawn.has_estimate else None
                    figures[name] = Comparison(
                        name, drawn.start, drawn.end, drawn.total, len(drawn.audited), figure, corrected
                    )
        return figures

    def _drawn(self, within: list[ColumnElement[bool]]) -> Drawn | None:
        sample = samples.c
        audited = select(*sample["device", "stratum", "probability", "evidence", "boxes", "missed"]).where(USUAL)
        audited = audited.add_columns(USUAL_CHANCE.label("chance"))
        audited = audited.where(*within, sample.answered.is_not(None), AUDITED, sample.stratum.in_(self.done))
        if not self.done or not (rows := self._connection.execute(audited).all()):
            return None
        unseen = func.coalesce(func.sum(1 / USUAL_CHANCE).filter(USUAL, sample.stratum.not_in(self.done)), 0)
        columns = sample["label_free", "mean_right", "mean_found", "mean_missed"]
        means = [(func.sum(sample.frames * column) / func.sum(sample.frames)).cast(Double) for column in columns]
        sums = select(func.min(sample.time), func.max(sample.time), func.count().filter(USUAL), unseen, *means)
        first, last, count, unseen_frames, label_free, *counts = self._connection.execute(sums.where(*within)).one()
        chances = [row.chance * self.done[row.stratum] for row in rows]
        has_estimate = not self._connection.scalar(select(exists().where(*within, ~sample.has_estimate)))
        return Drawn(first, last, count, unseen_frames, label_free, counts, rows, chances, has_estimate)

    def _with_reach(self, name: str, label_free: float, drawn: Drawn) -> Figure:
        """With the width that the devices' reports gave the figure."""
        table = hours if name in HEADLINES else hour_figures
        weight = func.nullif(func.sum(table.c.denominator), 0)
        reach = select(func.sum(table.c.below) / weight, func.sum(table.c.above) / weight).where(
            table.c.device.in_({row.device for row in drawn.audited}),
            table.c.hour.between(int(drawn.start) - HOUR, int(drawn.end)),
            *([] if name in HEADLINES else [table.c.figure == name]),
        )
        below, above = (USUAL_REACH if side is None else side for side in self._connection.execute(reach).one())
        return Figure(label_free, max(0, label_free - below), min(1, label_free + above))


def _correct_classes(drawn: Drawn) -> dict[str, tuple[float, Correction]]:
    """By name, the label-free figure and its correction."""
    import numpy as np  # a collector without audits never loads it

    from sightcheck.fleet.audits.correction import Audits, correct

    # Beside frames with several answers, a frame's one answer stands for all of them.
    points = max(len(row.evidence) for row in drawn.audited)
    evidence = np.array([(row.evidence * points)[:points] for row in drawn.audited], float)
    audits = Audits(np.array(drawn.chances), np.array([row.probability for row in drawn.audited]), evidence)
    corrected = correct(audits, drawn.label_free, drawn.unseen)
    return {ACCURACY: (drawn.label_free, corrected)} if corrected else {}


def _correct_boxes(drawn: Drawn) -> dict[str, tuple[float, Correction]]:
    import numpy as np

    from sightcheck.fleet.audits.box_correction import BoxAudits, correct_boxes, ratio

    expected = [(sum(box[-1] for box in row.boxes), len(row.boxes), row.missed) for row in drawn.audited]
    seen = np.array([(row.evidence * 4)[:4] for row in drawn.audited], float)
    audits, means = BoxAudits(np.array(drawn.chances), np.array(expected), seen), np.array(drawn.counts)
    return {name: (ratio(name, means), each) for name, each in correct_boxes(audits, means, drawn.unseen).items()}
