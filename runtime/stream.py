"""One stream of frames as users see it: a result for each frame, and reports."""

import math
import time
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import compress
from typing import NamedTuple

import numpy as np

from sightcheck.kernels import invariants
from sightcheck.kernels.window import BROKEN, ONE
from sightcheck.runtime.backend import Backend
from sightcheck.runtime.batch import Batch
from sightcheck.runtime.bundle import Bundle, Measured
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.estimator import Estimate, estimate_accuracy, estimate_precision
from sightcheck.runtime.oracle import Oracle
from sightcheck.runtime.report import Accuracy, Cause, Report, Shift, ShiftStatus, Tally
from sightcheck.runtime.shift import find_cause, frechet_distance, is_blank
from sightcheck.runtime.sources import Frame
from sightcheck.runtime.window import Span, Summary, Window

WARM_UP_FRAMES = 30
HYSTERESIS = 0.6
"""A shift lasts until its evidence falls to this share of what it took to call it."""


class FrameResult(NamedTuple):
    frame: str
    time: float
    prediction: str | None
    """The class's name, or None if the model's output was not finite."""
    class_index: int | None
    confidence: float
    """The model's own confidence, calibrated on clean images."""
    probability: float
    """The oracle's probability that the prediction is right."""
    broken: tuple[str, ...]


@dataclass(frozen=True)
class Status:
    """The part of a report whose change is news."""

    shift: ShiftStatus
    alarm: bool


def default_floor(measured: Measured) -> float:
    """Ten points under the baseline, or three times its error if that comes first."""
    error = max(measured.errors, 1) / measured.images
    return max(0.0, measured.accuracy - 0.1, 1 - 3 * error)


class Stream:
    """With a span, reports cover a rolling window. Without one, they cover every frame."""

    def __init__(self, bundle: Bundle, backend: str, span: Span | None, floor: float | None = None) -> None:
        if floor is not None and not 0 <= floor <= 1:
            raise SightcheckError(f"The floor is {floor}: give an accuracy from 0 to 1, such as 0.85.")
        self._bundle, self._backend = bundle, backend
        self._floor = default_floor(bundle.manifest.measured) if floor is None else float(floor)
        self._oracle = Oracle(bundle, span, self._floor)
        self._started = time.monotonic()
        self._shifted = False
        self._frames = self._unreadable = 0
        self._expected_right = 0.0
        self.dropped = 0
        """Frames that the source has lost so far."""
        self._reported = self.totals()

    @property
    def _window(self) -> Window:
        return self._oracle.window

    def observe(self, batch: Batch) -> list[FrameResult]:
        self._unreadable += len(batch.unreadable)
        if not (frames := batch.frames):
            return []
        verdicts = self._oracle.observe(batch.outputs, [f.time for f in frames], [f.tags for f in frames])
        results, classes = [], self._bundle.manifest.classes
        for frame, index, confidence, probability, broken in zip(
            frames, *map(np.ndarray.tolist, verdicts), strict=True
        ):
            name, index = (None, None) if index == invariants.NO_CLASS else (classes[index], index)
            broken_names = tuple(compress(invariants.NAMES, broken))
            results.append(FrameResult(frame.name, frame.time, name, index, confidence, probability, broken_names))
            self._expected_right += probability
        self._frames += len(frames)
        return results

    def totals(self) -> Tally:
        return Tally(
            frames=self._frames, expected_right=self._expected_right, unreadable=self._unreadable, dropped=self.dropped
        )

    def status(self, now: float) -> Status:
        """Cheaper than a whole report."""
        return self._assess(self._window.summary(now))[0]

    def peek(self, now: float = -math.inf) -> Report:
        """A report that leaves `since_last` running. `now` is on the frames' clock."""
        manifest, summary = self._bundle.manifest, self._window.summary(now)
        status, cause, estimate = self._assess(summary)
        precision = estimate_precision(summary) if summary else {}
        broken = zip(invariants.NAMES, summary.products[ONE, BROKEN:].tolist(), strict=True) if summary else ()
        return Report(
            time=datetime.now(timezone.utc),
            uptime=time.monotonic() - self._started,
            model=manifest.model,
            backend=self._backend,
            frames=summary.frames if summary else 0,
            effective_frames=round(summary.effective_frames) if summary else 0,
            accuracy=Accuracy(
                estimate=estimate.value if estimate else None,
                low=estimate.low if estimate else None,
                high=estimate.high if estimate else None,
                baseline=manifest.measured.accuracy,
                floor=self._floor,
                alarm=status.alarm,
                extrapolated=bool(estimate and estimate.extrapolated),
            ),
            shift=Shift(
                status=status.shift,
                cause=cause,
                frechet_distance=frechet_distance(summary, self._bundle.tables.reference) if summary else None,
            ),
            precision={manifest.classes[index]: value for index, value in precision.items()},
            broken={name: int(count) for name, count in broken if count},
            since_last=Tally(**{name: total - getattr(self._reported, name) for name, total in self.totals()}),
        )

    def report(self, now: float = -math.inf) -> Report:
        report, self._reported = self.peek(now), self.totals()
        return report

    def _assess(self, summary: Summary | None) -> tuple[Status, Cause | None, Estimate | None]:
        rolling = self._window.span is not None
        if summary is None:
            # A source without a readable frame is finished, so not warming, and must not look healthy.
            return Status("warming" if rolling else "shifted", self._oracle.alarm), None, None
        estimate = estimate_accuracy(summary, self._bundle.tables.error_model, self._bundle.tables.reference)
        if rolling and self._frames < WARM_UP_FRAMES:
            return Status("warming", self._oracle.alarm), None, estimate

        cause = find_cause(summary, self._bundle.tables.reference, HYSTERESIS if self._shifted else 1)
        if self._oracle.frozen and cause != "blocked":
            cause = "frozen"
        # A finished source is tested once. A live one is tested at every frame, which takes a sequential test.
        alarm = self._oracle.alarm if rolling else estimate.value + estimate.sampling_margin < self._floor
        # A covered lens is one endless scene, which no test would find convincing.
        alarm |= is_blank(summary, self._bundle.tables.reference)
        if cause is None and (estimate.extrapolated or estimate.high < self._floor):
            cause = "unfamiliar"
        self._shifted = cause is not None
        return Status("shifted" if cause else "stable", alarm), cause, estimate


def warm_up(bundle: Bundle, backend: Backend) -> None:
    """Compile or load the kernels on a stream that is thrown away, so that the first real frame is on time."""
    blank = Frame(np.zeros(backend.image_shape, np.uint8), 0.0, "")
    Stream(bundle, backend.name, None).observe(Batch(backend, 1).infer([blank]))
