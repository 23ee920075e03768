"""How a backend shares out the processor's cores."""

from typing import NamedTuple

from sightcheck.runtime.common.threads import usable_cores


class Cores(NamedTuple):
    workers: int = 1
    """The inferences that run at once."""
    threads: int = 1
    """The threads within each."""

    @classmethod
    def side_by_side(cls) -> "Cores":
        """For the most frames a second: whole frames keep the cores busier than several threads on one frame."""
        return cls(workers=usable_cores())

    @classmethod
    def together(cls) -> "Cores":
        """For the shortest wait for one frame."""
        return cls(threads=usable_cores())

    def within(self, most: int | None) -> "Cores":
        workers = min(self.workers, most or self.workers)
        return Cores(workers, min(self.threads, most // workers if most else self.threads))
