"""Two models' answers to the same frames, as sums, and the verdict that an interval for their difference gives."""

from typing import Literal, NamedTuple

Winner = Literal["better", "worse", "not known yet"]
"""What the new model is, against the old."""


class Contrast(NamedTuple):
    """Each model's accuracy is its numerator over its denominator. Frames add up."""

    old_numerator: float
    old_denominator: float
    new_numerator: float
    new_denominator: float
    differing: float
    """The answers on which the two disagree, in the unit of the denominators."""

    @property
    def answers(self) -> float:
        return (self.old_denominator + self.new_denominator) / 2

    @property
    def old(self) -> float:
        return self.old_numerator / (self.old_denominator or 1)

    @property
    def new(self) -> float:
        return self.new_numerator / (self.new_denominator or 1)

    @property
    def difference(self) -> float:
        return self.new - self.old

    @property
    def slopes(self) -> tuple[float, float, float, float]:
        """How the difference changes with each of the first four sums."""
        old, new = 1 / (self.old_denominator or self.answers or 1), 1 / (self.new_denominator or self.answers or 1)
        return -old, self.old * old, new, -self.new * new


def verdict_of(low: float | None, high: float | None) -> Winner:
    """From an interval for the new model's accuracy less the old one's."""
    if low is not None and low > 0:
        return "better"
    return "worse" if high is not None and high < 0 else "not known yet"


def in_points(share: float) -> str:
    return f"{100 * share:+.1f}"
