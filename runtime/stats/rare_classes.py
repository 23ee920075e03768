"""Watches rare classes, which a window is too short to judge and its accuracy hardly feels.

Each scene is one observation. A CUSUM weighs the usual rate against a quarter of it, and its mirror image clears.
"""

import math
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.wilson import wilson
from sightcheck.runtime.messages.report import Interval, RareClass

COLLAPSE = 0.25
EVIDENCE, SUSPICION = 12.0, 3.0
"""Log likelihood ratios: the first switches the alarm, and the second already withholds the recall."""
HORIZON_HITS = 60
"""A live stream's sums fade by a factor of e over as many scenes as should hold this many of the class."""
LEAST_HITS, LEAST_SCENES, ENOUGH_HITS = 10, 300, 200
WIDEST_RECALL = 0.45

SCENES, HITS, CLEAR, SURE = range(4)
USUAL, WEIGHT, RAISED = range(3)


class Watched(BaseModel, frozen=True):
    """What export measured of a class."""

    name: str
    share: float
    """Of all frames: as stated, or as in the calibration folder."""
    stated: bool
    images: int
    recall: float
    false_rate: float
    """The share of all frames that are wrongly given this class."""
    clear_confidence: float
    clear_share: float
    """The share of its right predictions that reach that confidence, about half."""
    sure_confidence: float
    """The alarm counts predictions from this confidence up, so that false ones cannot hide a collapse. Often 0."""
    sure_rate: float
    """The low end of their usual rate, since too high a one would raise false alarms."""

    @property
    def rate(self) -> float:
        return self.share * self.recall + self.false_rate


class RareSums(NamedTuple):
    """One row a class. The first three hold sums, by `SCENES`, `HITS`, `CLEAR` and `SURE`."""

    scene: Array
    """Over the frames since the last new scene."""
    recent: Array
    lifetime: Array
    test: Array


class RareWatch:
    STORED = {"sums": "state"}

    def __init__(self, watched: list[Watched], classes: list[str], rolling: bool) -> None:
        self._watched, self._indices = watched, [classes.index(each.name) for each in watched]
        self._fading = [1 - rolling * each.rate / HORIZON_HITS for each in watched]
        self.state = RareSums._make(np.zeros((len(watched), columns)) for columns in (4, 4, 4, 3))
        self.state.test[:, USUAL] = [each.stated * each.sure_rate for each in watched]

    @property
    def collapsed(self) -> tuple[str, ...]:
        return tuple(each.name for each, test in zip(self._watched, self.state.test, strict=True) if test[RAISED])

    def observe(self, predictions: Array, confidences: Array, ranks: Array) -> None:
        scene = self.state.scene
        for prediction, confidence, rank in zip(
            predictions.tolist(), confidences.tolist(), ranks.tolist(), strict=True
        ):
            if rank == 1 and scene[0, SCENES]:
                self._close_scene()
            scene[:, SCENES] += 1
            if prediction in self._indices:
                watched = self._watched[row := self._indices.index(prediction)]
                scene[row] += 0, 1, confidence >= watched.clear_confidence, confidence >= watched.sure_confidence

    def _close_scene(self) -> None:
        for watched, fading, scene, recent, lifetime, test in zip(
            self._watched, self._fading, *self.state, strict=True
        ):
            scene /= scene[SCENES]
            recent[:] = fading * recent + scene
            lifetime += scene
            hit, (scenes, _, _, hits), (usual, weight, raised) = scene[SURE], lifetime.tolist(), test.tolist()
            scene[:] = 0
            for_collapse = hit * math.log(COLLAPSE) + (1 - hit) * math.log((1 - COLLAPSE * usual) / (1 - usual))
            weight = max(0.0, weight + (-for_collapse if raised else for_collapse)) if usual else 0.0
            if weight > EVIDENCE:
                weight, raised = 0.0, not raised
            # Unless the mix was stated, this camera may never see the class, so it must first show its own rate.
            learning = not (watched.stated or raised) and hits >= LEAST_HITS and scenes >= LEAST_SCENES
            if learning and hit and (hits <= ENOUGH_HITS or not usual):
                usual = min(wilson(hits / scenes, scenes)[0], watched.sure_rate)
            test[:] = usual, weight, raised

    def read(self, familiar: bool) -> dict[str, RareClass]:
        """What export measured holds only for `familiar` pictures."""
        figures = {}
        for watched, scene, recent, _, test in zip(self._watched, *self.state, strict=True):
            scenes, hits, clear, _ = (recent + scene / max(scene[SCENES], 1)).tolist()
            trusted = familiar and not test[RAISED] and test[WEIGHT] < SUSPICION
            figures[watched.name] = RareClass(
                rate=hits / scenes if scenes * watched.rate >= LEAST_HITS or hits >= LEAST_HITS else None,
                usual=watched.rate if watched.stated else test[USUAL] or None,
                recall=_recall(watched, scenes, hits, clear) if trusted else None,
                alarm=bool(test[RAISED]),
            )
        return figures


def _recall(watched: Watched, scenes: float, hits: float, clear: float) -> Interval | None:
    """Export's recall, if the class is found as often and as clearly as then.

    A shortfall can be missed objects or fewer of them. Nothing tells which, so the interval holds both.
    """
    usually_clear = wilson(watched.clear_share, watched.images)[0] * watched.share * watched.recall / watched.rate
    if hits < LEAST_HITS or wilson(clear / hits, hits)[1] < usually_clear:
        return None
    low, high = wilson(watched.recall, 1 / (1 / watched.images + 1 / (scenes * watched.share)))
    high = min(1.0, high + 0.5 / (scenes * watched.share))  # the truth moves in steps of one object
    least_found = (wilson(hits / scenes, scenes)[0] - watched.false_rate) / watched.share
    # False hits can stand in for lost ones, but they are seldom clear.
    low = min(low, least_found, wilson(clear / scenes, scenes)[0] / watched.clear_share / watched.share)
    if high - low > WIDEST_RECALL or least_found > 1 + WIDEST_RECALL:
        return None
    found = (hits / scenes - watched.false_rate) / watched.share
    return Interval(estimate=min(watched.recall, max(found, 0)), low=max(low, 0), high=high)
