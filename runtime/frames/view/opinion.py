"""What the oracle says of a look's frame, and what it usually says of the camera's view."""

from typing import NamedTuple

DOUBTFUL = 0.5
"""An answer is doubtful under this share of the floor, since a weaker model is less sure of its right answers too."""
GUESSED = 1.3
"""So is one under both the floor and this multiple of chance: among two classes, a mere guess reaches a half."""
SURE = 0.8
BEYOND_SUSPICION = 0.9
"""An answer that changes as the view is partly lost must reach this."""
DROP, UNDER_FLOOR = 2 / 3, 0.2
"""A changed answer is doubtful too, with under that share of the usual probability, so far under the floor."""
STRANGE = 1.5


class Opinion(NamedTuple):
    answer: str
    probability: float
    floor: float
    strangeness: float
    """How far its features are from the usual ones of its class. One calibration image in 200 exceeds 1."""
    scene: int
    chance: float = 0.0
    """The probability of a guess."""

    @property
    def is_doubtful(self) -> bool:
        return self.probability < max(DOUBTFUL * self.floor, min(GUESSED * self.chance, self.floor))

    @property
    def is_unsure(self) -> bool:
        """Of a picture that shows nothing, no answer but a sure one will do."""
        return self.probability < min(SURE, self.floor)


EMPTY_SCENE = Opinion("", 1.0, 0.0, 0.0, 0)
"""Of a frame that shows the background, and so needs no answer."""


class UsualOpinion:
    STORED = {"answer": "answer", "probability": "_probability", "strangeness": "_strangeness"}

    def __init__(self, opinion: Opinion | None = None) -> None:
        first = opinion or EMPTY_SCENE
        self.answer, self._strangeness = first.answer, first.strangeness
        self._probability = first.probability if first.answer else 0.0

    def follow(self, opinion: Opinion) -> None:
        """Dusk makes every picture stranger."""
        if not opinion.is_doubtful:
            self._strangeness += 0.2 * (opinion.strangeness - self._strangeness)

    def doubts(self, opinion: Opinion) -> bool:
        has_dropped = opinion.probability < min(DROP * self._probability, opinion.floor - UNDER_FLOOR)
        return opinion.is_doubtful or (self.differs(opinion) and has_dropped)

    def is_strange(self, opinion: Opinion, strictness: float) -> bool:
        is_far = opinion.strangeness > strictness * max(STRANGE, 2 * self._strangeness)
        return is_far and self.differs(opinion)

    def suspects(self, opinion: Opinion, strictness: float) -> bool:
        """The answer is doubtful, or it has changed without being sure and familiar."""
        has_changed = self.differs(opinion) and opinion.probability < BEYOND_SUSPICION
        return opinion.is_doubtful or has_changed or self.is_strange(opinion, strictness)

    def differs(self, opinion: Opinion) -> bool:
        return bool(self.answer and opinion.answer) and self.answer != opinion.answer
