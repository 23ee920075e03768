"""Judges a stream's window: its estimate, its shift and its alarm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sightcheck.runtime.bundle import Tables
from sightcheck.runtime.conditions import Condition, nearest
from sightcheck.runtime.estimator import Estimate, estimate_accuracy
from sightcheck.runtime.idle.count import IdleCount
from sightcheck.runtime.oracle import Oracle
from sightcheck.runtime.report import Cause, ShiftStatus
from sightcheck.runtime.shift import find_cause, is_blank
from sightcheck.runtime.window import Summary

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
    estimate: Estimate | None = None
    familiar: bool = False
    """Each class looks as it did at export, whatever has been approved since."""


class Assessor:
    def __init__(
        self, tables: Tables, oracle: Oracle, idle: IdleCount, floor: float, approved: Sequence[Condition]
    ) -> None:
        self._tables, self._oracle, self._idle, self._floor = tables, oracle, idle, floor
        self._calibration, self._approved = Condition(None, tables.reference, 0), approved

    @property
    def _collapsed(self) -> int:
        return len(self._oracle.rare.collapsed) if self._oracle.rare else 0

    def without_frames(self, shift: ShiftStatus, cause: Cause | None = None) -> Assessment:
        """Alarms stand, since nothing has shown that their trouble is over."""
        return Assessment(Status(shift, self._oracle.alarm, False, self._collapsed), self._calibration, cause)

    def assess(self, summary: Summary | None, now: float, last: Status, young: bool) -> Assessment:
        tables, oracle, condition = self._tables, self._oracle, self._calibration
        rolling, collapsed = oracle.window.span is not None, self._collapsed
        if summary is None:
            if self._idle.recent(now):
                return self.without_frames("shifted", "frozen") if self._idle.frozen else self.without_frames("stable")
            # A source without a readable frame is finished, so not warming, and must not look healthy.
            return self.without_frames("warming" if rolling else "shifted")

        strictness = HYSTERESIS if last.shift == "shifted" or last.approved else 1
        cause = find_cause(summary, tables.reference, strictness)
        estimate = estimate_accuracy(summary, tables.error_model, tables.reference, cause == "unfamiliar")
        if rolling and young:
            return Assessment(Status("warming", oracle.alarm, False, collapsed), condition, None, estimate)

        if (oracle.frozen or self._idle.frozen) and cause != "blocked":
            cause = "frozen"
        if cause is None and (estimate.extrapolated or estimate.high < self._floor):
            cause = "unfamiliar"
        familiar = cause in (None, "class mix") and not estimate.extrapolated

        # Approval comes after the estimate and has no part in the alarm, so it can change neither.
        if self._approved and cause not in (None, "frozen"):
            strictness = HYSTERESIS if last.shift == "shifted" else 1
            condition, cause = nearest(summary, (condition, cause), self._approved, strictness)
        approved = condition.name is not None and cause is None
        status = Status("shifted" if cause else "stable", self._alarm(summary, estimate, last), approved, collapsed)
        return Assessment(status, condition, cause, estimate, familiar)

    def _alarm(self, summary: Summary, estimate: Estimate, last: Status) -> bool:
        # A finished source is tested once. A live one is tested at every frame, so only the sequential test may raise
        # its alarm, which then stands until the window's own figure has recovered too.
        alarm = estimate.value + estimate.sampling_margin < self._floor
        if self._oracle.window.span:
            alarm = self._oracle.alarm or (alarm and last.alarm)
        # A covered lens is one endless scene, which no test would find convincing.
        return alarm or (is_blank(summary) and estimate.value < self._floor)
