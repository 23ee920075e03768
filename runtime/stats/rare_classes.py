"""Watches rare classes, which a window is too short to judge and its accuracy hardly feels."""

from collections.abc import Callable

import numpy as np
from pydantic import BaseModel

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import bind
from sightcheck.kernels.rare_rates import (
    HITS,
    LEAST_SCENES,
    RAISED,
    SCENES,
    WEIGHT,
    Expected,
    RareSums,
    is_rare,
    update_rare,
)
from sightcheck.runtime.common.wilson import wilson
from sightcheck.runtime.messages.report import Interval, RareClass

SUSPICION = 3.0
"""The alarm's evidence from which the recall is withheld."""
LEAST_HITS = 10
WIDEST_RECALL = 0.45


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
    false_clear_rate: float = 0
    """The share of other classes' frames that are given this one with that confidence."""
    if_rare: bool = False
    """Export could not tell which classes are rare, so each camera must show that."""

    @property
    def rate(self) -> float:
        return self.share * self.recall + self.false_rate

    @property
    def real_rate(self) -> float:
        """The low end, since too high a one would raise false alarms."""
        return self.stated * self.share * wilson(self.recall * self.clear_share, self.images)[0] / self.clear_share


class RareWatch:
    STORED = {"sums": "state"}

    def __init__(self, watched: list[Watched], classes: list[str], rolling: bool) -> None:
        self._watched, count = watched, len(watched)
        measures = (np.array([getattr(each, field) for each in watched], float) for field in Expected._fields[1:-2])
        indices = np.array([classes.index(each.name) for each in watched])
        self._expected = Expected._make([indices, *measures, watched[0].if_rare, rolling])
        self.state = RareSums._make([*(np.zeros((count, width)) for width in (3, 3, 4, 4, 3)), np.zeros(1, np.int64)])

    @property
    def collapsed(self) -> tuple[str, ...]:
        return tuple(each.name for each, test in zip(self._watched, self.state.test, strict=True) if test[RAISED])

    def bind(self, predictions: Array, confidences: Array, positions: Array) -> Callable[[], None]:
        """A step that observes what these arrays of a batch then hold."""
        return bind(update_rare, predictions, confidences, positions, self._expected, self.state)

    def read(self, familiar: bool) -> dict[str, RareClass]:
        """What export measured holds only for `familiar` pictures."""
        figures, state = {}, self.state
        for row, watched in enumerate(self._watched):
            if watched.if_rare and not is_rare(row, self._expected, state):
                continue
            scene, usual, test = state.scene[row], state.usual[row], state.test[row]
            scenes, hits, clear = (state.recent[row] + scene / max(scene[SCENES], 1)).tolist()
            has_shown = usual[HITS] >= LEAST_HITS and usual[SCENES] >= LEAST_SCENES
            trusted = familiar and not (watched.if_rare or test[RAISED]) and test[WEIGHT] < SUSPICION
            figures[watched.name] = RareClass(
                rate=hits / scenes if scenes * watched.rate >= LEAST_HITS or hits >= LEAST_HITS else None,
                usual=watched.rate if watched.stated else usual[HITS] / usual[SCENES] if has_shown else None,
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
