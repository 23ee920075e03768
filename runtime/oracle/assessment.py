"""Judges a stream's window: its estimate, its shift and its alarm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sightcheck.runtime.bundle.manifest import Measured
from sightcheck.runtime.bundle.tables import Tables
from sightcheck.runtime.messages.report import REVERSAL_CAUSES, Cause, ShiftStatus
from sightcheck.runtime.oracle.approved_conditions import Condition, nearest
from sightcheck.runtime.oracle.input_state import InputState
from sightcheck.runtime.oracle.scoring import Oracle
from sightcheck.runtime.stats.interval import Estimate
from sightcheck.runtime.stats.shift import find_cause, is_blank, with_reversal
from sightcheck.runtime.stats.window import WindowSums

HYSTERESIS = 0.6
"""A shift lasts until its evidence falls to this share of what it took to call it."""


@dataclass(frozen=True)
class Status:
    """The part of a report whose change is news."""

    shift: ShiftStatus
    alarm: bool
    approved: bool = False
    """Only an approved condition keeps it from being shifted."""
    collapsed: int = 0
    """How many rare classes have a rate alarm."""


class Assessment(NamedTuple):
    status: Status
    condition: Condition
    cause: Cause | None = None
    sums: WindowSums | None = None
    estimate: Estimate | None = None
    familiar: bool = False
    """Each class looks as it did at export, whatever has been approved since."""
    is_low: bool = False
    """The interval lies wholly under the floor."""
    is_blind: bool = False

    @property
    def effective_frames(self) -> float:
        return self.sums.effective_frames if self.sums else 0

    @property
    def is_reversed(self) -> bool:
        """Whether the cause names a reversal, found or in doubt."""
        return self.cause in REVERSAL_CAUSES


def choose_floor(measured: Measured, wanted: float | None = None) -> float:
    """By default ten points under the baseline, or three times its error if that comes first."""
    if measured.errors is None:  # nothing can fall under it
        return 0.0
    if wanted is None:
        one_error = measured.images / (measured.distinct_images or measured.images)
        errors = max(measured.errors, one_error, (measured.most_error or 0) * measured.images)
        return max(0.0, measured.accuracy - 0.1, 1 - 3 * errors / measured.images)
    return float(wanted)


class Assessor:
    STORED = {"status": "last_status"}

    def __init__(
        self, tables: Tables, oracle: Oracle, input: InputState, floor: float, approved: Sequence[Condition]
    ) -> None:
        self._tables, self._oracle, self._input, self.floor = tables, oracle, input, floor
        self._calibration, self._approved = Condition(None, tables.reference, 0), approved
        self.last_status = Status("warming", alarm=False)
        """The status last given out, on which hysteresis rests."""

    def update(self, now: float) -> Assessment:
        found = self.assess(now)
        if not self._input.is_starting:  # a resumed status waits for the first frame
            self.last_status = found.status
        return found

    def assess(self, now: float) -> Assessment:
        """It changes nothing that follows. `now` is on the frames' clock. Blindness stands as an alarm does."""
        found = self._of_frames(now)
        return found._replace(is_blind=True) if self._oracle.is_blind else found

    def _of_frames(self, now: float) -> Assessment:
        if self._input.camera_is("frozen"):
            return self._without_frames("shifted", "frozen")
        if self._input.has_no_picture:
            return self._without_frames("warming")
        sums = self._oracle.window.summary(now)
        found = self._of_window(sums) if sums else self._of_empty_window(now)
        if self._input.probe == "failed":  # the oracle reads something else than it learnt from
            status = replace(found.status, shift="shifted")
            return found._replace(status=status, estimate=None, familiar=False, is_low=False)
        return found

    @property
    def _collapsed(self) -> int:
        return len(self._oracle.rare.collapsed) if self._oracle.rare else 0

    def _without_frames(self, shift: ShiftStatus, cause: Cause | None = None) -> Assessment:
        """Alarms stand, since nothing has shown that their trouble is over."""
        return Assessment(Status(shift, self._oracle.alarm, False, self._collapsed), self._calibration, cause)

    def _of_empty_window(self, now: float) -> Assessment:
        if not self._input.idle.recent(now):
            # A source without a readable frame is finished, so not warming, and must not look healthy.
            return self._without_frames("warming" if self._oracle.window.limits else "shifted")
        return self._without_frames("shifted", "frozen") if self._is_frozen else self._without_frames("stable")

    @property
    def _is_frozen(self) -> bool:
        """A live camera's status already says so."""
        return not self._input.camera and self._input.freeze.frozen

    def _of_window(self, sums: WindowSums) -> Assessment:
        tables, last, condition = self._tables, self.last_status, self._calibration
        strictness = HYSTERESIS if last.shift == "shifted" or last.approved else 1
        cause = with_reversal(find_cause(sums, tables.reference, strictness), self._oracle.cause)
        estimate = self._oracle.task.estimate(sums, tables.error_model, tables.reference, cause)
        if self._oracle.window.limits and self._input.is_young:
            return self._without_frames("warming")._replace(sums=sums, estimate=estimate)

        if self._is_frozen and cause != "blocked":
            cause = "frozen"
        is_low, is_beyond = (estimate.high < self.floor, estimate.extrapolated) if estimate else (False, False)
        if cause is None and (is_beyond or is_low):
            cause = "unfamiliar"
        familiar = cause in (None, "class mix") and not is_beyond
        # Approval comes after the estimate and has no part in the alarm, so it can change neither.
        if self._approved and cause not in (None, "frozen"):
            strictness = HYSTERESIS if last.shift == "shifted" else 1
            condition, cause = nearest(sums, (condition, cause), self._approved, strictness)
            cause = cause and with_reversal(cause, self._oracle.cause)
        approved = condition.name is not None and cause is None
        status = Status("shifted" if cause else "stable", self._alarm(sums, estimate), approved, self._collapsed)
        return Assessment(status, condition, cause, sums, estimate, familiar, is_low)

    def _alarm(self, sums: WindowSums, estimate: Estimate | None) -> bool:
        if estimate is None:  # nothing has shown that an alarm's trouble is over
            return self._oracle.alarm and self._oracle.window.limits is not None
        # A finished source is tested once. A live one is tested at every frame, so only the sequential test may raise
        # its alarm, which then stands until the window's own figure has recovered too.
        alarm = estimate.value + estimate.sampling_margin < self.floor
        if self._oracle.window.limits:
            alarm = self._oracle.alarm or (alarm and self.last_status.alarm)
        # A covered lens is one endless scene, which no test would find convincing.
        return alarm or ((is_blank(sums) or estimate.blind) and estimate.value < self.floor)
