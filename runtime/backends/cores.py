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

    @classmethod
    def among(cls, cameras: int, cores: int) -> "Cores":
        """Whole frames side by side as far as there are cameras, or somewhat fewer if that leaves fewer cores idle."""
        most = min(cameras, cores)
        workers = max(range(most, most // 2, -1), key=lambda workers: cores // workers * workers)
        return cls(workers, cores // workers)

    def within(self, most: int | None) -> "Cores":
        workers = min(self.workers, most or self.workers)
        return Cores(workers, min(self.threads, most // workers if most else self.threads))
