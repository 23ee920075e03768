"""`--max-rate`: which of a source's frames are scored."""

ROUNDING_SECONDS = 0.001
"""Some containers keep times no finer."""


class RateLimit:
    def __init__(self, max_rate: float | None) -> None:
        self.period = 1 / max_rate if max_rate else 0.0
        self._due: float | None = None

    def admits(self, time: float) -> bool:
        """A frame that is late lets the next come early, so that jitter does not halve the rate."""
        if self._due is None:
            self._due = time
        elif self.period and time < self._due - min(ROUNDING_SECONDS, self.period / 2):
            return False
        self._due = max(self._due + self.period, time)
        return True
