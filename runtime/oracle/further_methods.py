"""The interface through which optional methods follow a stream, after the oracle."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.messages.choices import DEFAULT
from sightcheck.runtime.oracle.scoring import Verdicts
from sightcheck.runtime.stats.interval import Estimate
from sightcheck.runtime.stats.window import WindowSums
from sightcheck.runtime.tasks.frame_result import FrameResult


class MethodFindings(NamedTuple):
    """What goes into a report. The defaults are those of a stream without methods."""

    estimate: Estimate | None
    estimator: str = DEFAULT
    broken: Mapping[str, int] = {}
    """The counts of the methods' own invariants."""
    review: int | None = None
    has_tolerance: bool = False


class FurtherMethods(Protocol):
    def observe(self, batch: Batch, verdicts: Verdicts, results: list[FrameResult]) -> list[FrameResult]:
        """The oracle's results, with what the methods add."""

    def estimates(self, sums: WindowSums) -> dict[str, float]:
        """The window's accuracy by each estimator."""

    def findings(self, sums: WindowSums | None, default: Estimate | None) -> MethodFindings: ...
