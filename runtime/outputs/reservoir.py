"""A weighted sample of fixed size from a stream of unknown length, with each item's exact chance of being in it.

This is Chao's sampling, in the streaming form that Cohen and others call VarOpt.
"""

import heapq
import math
import random
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")

EVEN_WEIGHT = 0.2
"""Frames that the oracle is sure of keep a chance, as audits are there for when it is wrong."""
RARE_DRAWS = 0.15
"""A rare answer's frames weigh as if it were this common. Most draws stay with the rest, where its misses lie."""


def audit_weight(variance: float) -> float:
    """Takes that of a frame's errors. Sampling in proportion to their spread gives the most precise estimate."""
    return EVEN_WEIGHT + math.sqrt(max(0.0, variance))


class FrameWeigher:
    """Weighs the frames of one model's stream."""

    def __init__(self) -> None:
        self._frames = self._answered = 0

    def weigh(self, variance: float, answered: bool) -> float:
        """A detector leaves a frame without a box unanswered."""
        self._frames, self._answered = self._frames + 1, self._answered + answered
        boost = max(1, RARE_DRAWS * self._frames / self._answered) if answered else 1
        return boost * audit_weight(variance)


class Reservoir(Generic[Item]):
    def __init__(self, size: int, rng: random.Random) -> None:
        self._size, self._rng = size, rng
        self._certain: list[tuple[float, int]] = []
        """A heap of the weights over the threshold, each with its item's number."""
        self._lucky: list[tuple[float, int]] = []
        self._threshold = 0.0
        self._items: dict[int, Item] = {}
        self.offered = 0

    def offer(self, weight: float, make: Callable[[], Item]) -> Item | None:
        """`make` is called only if the item enters, which grows rare. Returns the item that it pushes out."""
        self.offered += 1
        heapq.heappush(self._certain, (weight, self.offered))
        leaving = self._choose_leaver() if self.offered > self._size else 0
        if leaving != self.offered:
            self._items[self.offered] = make()
        return self._items.pop(leaving, None)

    def drawn(self) -> list[tuple[Item, float]]:
        """The items in the stream's order, with their chances."""
        chances = {n: 1.0 for _, n in self._certain} | {n: weight / self._threshold for weight, n in self._lucky}
        return [(item, min(1.0, chances[number])) for number, item in self._items.items()]

    def _choose_leaver(self) -> int:
        certain, lucky, demoted = self._certain, self._lucky, list[tuple[float, int]]()
        total = self._threshold * len(lucky)
        while certain and total >= (len(lucky) + len(demoted) - 1) * certain[0][0]:
            demoted.append(heapq.heappop(certain))
            total += demoted[-1][0]
        self._threshold = total / (len(lucky) + len(demoted) - 1)
        lot = self._rng.random()
        for index, (weight, _) in enumerate(demoted):
            lot -= 1 - weight / self._threshold
            if lot < 0 or (not lucky and index == len(demoted) - 1):
                leaver = demoted.pop(index)
                break
        else:
            leaver = lucky.pop(self._rng.randrange(len(lucky)))
        lucky += demoted
        return leaver[1]
