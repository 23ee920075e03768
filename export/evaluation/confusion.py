"""A confusion matrix cut down to what a person can read."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

WHOLE, PART, COMMONEST = 45, 24, 5
"""Up to `WHOLE` classes are all shown. Of more, only the `PART` in the commonest mistakes are."""


class Row(NamedTuple):
    name: str
    total: int
    counts: list[int]


class Confusion(NamedTuple):
    rows: list[Row]
    """The columns are the same classes."""
    classes: int
    """How many occur or are predicted."""
    commonest: list[tuple[str, str, int]]
    """The true class, the predicted one and how often."""


def tabulate_confusion(counts: Mapping[tuple[int, int], int], names: list[str]) -> Confusion:
    """`counts` has the images or pixels of each true and predicted class that occur together."""
    pairs, totals = Counter(counts), Counter[int]()
    for (truth, _), count in pairs.items():
        totals[truth] += count
    mistakes = sorted((pair for pair in pairs if pair[0] != pair[1]), key=lambda pair: (-pairs[pair], pair))
    by_interest = list(dict.fromkeys(label for pair in (*mistakes, *sorted(pairs)) for label in pair))
    shown = sorted(by_interest) if len(by_interest) <= WHOLE else by_interest[:PART]
    return Confusion(
        rows=[Row(names[truth], totals[truth], [pairs[truth, predicted] for predicted in shown]) for truth in shown],
        classes=len(by_interest),
        commonest=[
            (names[truth], names[predicted], pairs[truth, predicted]) for truth, predicted in mistakes[:COMMONEST]
        ],
    )
