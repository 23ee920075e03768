"""A stream's running totals, and what they have grown by since its last report."""

from collections.abc import Mapping, Sequence
from operator import add, mul, sub

from sightcheck.runtime.messages.report import Tally
from sightcheck.runtime.tasks.base import Ratio

FRAMES, EXPECTED_RIGHT, UNREADABLE, DROPPED, IDLE, STILL, ANSWERS = range(7)
"""Columns of the totals. From `ANSWERS` on come the answers predicted, right and missed."""


class Counters:
    STORED = {"totals": "totals", "reported": "_reported", "inherited": "_inherited"}

    def __init__(self, ratios: Mapping[str, Ratio], has_estimate: bool) -> None:
        self._ratios, self._has_estimate = ratios, has_estimate
        self.totals = [0.0] * (ANSWERS + 3)
        self._reported, self._inherited = self.totals.copy(), self.totals.copy()

    def add_scored(self, probabilities: Sequence[float], answers: Sequence[float]) -> None:
        totals = self.totals
        totals[FRAMES] += len(probabilities)
        for probability in (
            probabilities if self._has_estimate else ()
        ):  # one by one, so that the size of a batch changes no digit
            totals[EXPECTED_RIGHT] += probability
        totals[ANSWERS:] = map(add, totals[ANSWERS:], answers)

    def inherit(self, earlier: "Counters") -> None:
        self._inherited = list(map(add, earlier.totals, earlier._inherited))

    def mark_reported(self) -> None:
        self._reported = self.totals.copy()

    def since_last(self) -> Tally:
        return self._tally(list(map(sub, self.totals, self._reported)))

    def of_all_models(self) -> Tally:
        return self._tally(list(map(add, self.totals, self._inherited)))

    def _tally(self, totals: list[float]) -> Tally:
        def weighted(weights: Sequence[int]) -> float:
            return float(sum(map(mul, weights, totals[ANSWERS:])))

        return Tally(
            frames=int(totals[FRAMES]),
            expected_right=totals[EXPECTED_RIGHT] if self._has_estimate else None,
            unreadable=int(totals[UNREADABLE]),
            dropped=int(totals[DROPPED]),
            idle=int(totals[IDLE]),
            still=int(totals[STILL]),
            sums={name: (weighted(above), weighted(below)) for name, (above, below) in self._ratios.items()},
        )
