"""Adds up the frames that two models both scored, and reads the sums as a label-free difference with a 90% interval."""

import math
from collections import OrderedDict
from collections.abc import Hashable, Mapping

import numpy as np

from sightcheck.runtime.common.wilson import NORMAL_90
from sightcheck.runtime.messages.contrast import Contrast, verdict_of
from sightcheck.runtime.messages.report import Candidate

STRETCH = 1.2
"""Oracles understate how far two models are apart by about this much."""
BIAS = 0.08
"""The oracles' error on a differing answer that more frames do not average out, as a standard deviation."""
FATES_KEPT = 4096
FRAMES, LUCK = range(len(Contrast._fields), len(Contrast._fields) + 2)


class DifferenceTally:
    """It covers every frame that was compared since the candidate's first."""

    STORED = {"model": "model", "sums": "_sums"}

    def __init__(self) -> None:
        self.model, self._sums = "", np.zeros(LUCK + 1)
        self._has_estimate = False
        self._fates = OrderedDict[Hashable, float]()

    def follow(self, model: str, has_estimate: bool = True) -> None:
        """The sums of another candidate are dropped. An empty name stands for none."""
        self._has_estimate = has_estimate
        if model != self.model:
            self.model, self._sums[:] = model, 0
            self._fates.clear()

    def add(self, sums: Contrast, luck: Mapping[Hashable, float]) -> None:
        """`luck` is the standard deviation of the true difference, in parts. Parts with one key move as one."""
        self._sums[:LUCK] += *sums, 1
        for fate, spread in luck.items():
            earlier = self._fates.pop(fate, 0)
            self._sums[LUCK] += spread * (2 * earlier + spread)
            self._fates[fate] = earlier + spread
        while len(self._fates) > FATES_KEPT:
            self._fates.popitem(last=False)

    def read(self) -> Candidate | None:
        if not self.model:
            return None
        sums, (frames, luck) = Contrast(*self._sums[:FRAMES].tolist()), self._sums[FRAMES:].tolist()
        estimate = low = high = None
        differing = min(1.0, sums.differing / sums.answers) if sums.answers else None
        if differing is not None and self._has_estimate:
            size = abs(sums.difference)
            estimate = math.copysign(max(size, min(STRETCH * size, differing)), sums.difference)
            # Before the two have differed, the next answer still may.
            variance = (luck + 1) / sums.answers**2 + (BIAS * differing) ** 2
            reach = NORMAL_90 * math.sqrt(variance)
            low, high = max(-1.0, estimate - reach), min(1.0, estimate + reach)
        return Candidate(
            estimate=estimate,
            low=low,
            high=high,
            model=self.model,
            frames=round(frames),
            answers=round(sums.answers),
            differing=differing,
            verdict=verdict_of(low, high),
        )
