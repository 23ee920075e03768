"""The pauses between attempts at something that keeps failing."""

import random
from dataclasses import dataclass


@dataclass
class Backoff:
    """Pauses that double from `first` to `longest` seconds, with jitter so that a fleet does not retry in step."""

    longest: float
    first: float = 1.0
    failures: int = 0

    def pause(self) -> float:
        self.failures += 1
        return min(self.first * 2.0 ** min(self.failures - 1, 30), self.longest) * random.uniform(0.5, 1)
