"""One stream of frames as users see it: a result for each frame, and reports."""

import math
import time
from collections.abc import Sequence
from datetime import datetime, timezone
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from sightcheck.kernels import invariants
from sightcheck.kernels.window import BROKEN, ONE
from sightcheck.runtime.batch import Batch
from sightcheck.runtime.bundle import Bundle, Measured
from sightcheck.runtime.conditions import Condition
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.estimator import Estimate, estimate_iou, estimate_precision
from sightcheck.runtime.idle.count import IdleCount
from sightcheck.runtime.methods.names import DEFAULT
from sightcheck.runtime.oracle import Oracle
from sightcheck.runtime.protocol import CAMERA_FAULTS
from sightcheck.runtime.report import Accuracy, Camera, Interval, Report, Shift, Tally
from sightcheck.runtime.results import FrameResult
from sightcheck.runtime.shift import frechet_distance
from sightcheck.runtime.span import Span
from sightcheck.runtime.status import Assessment, Assessor, Status
from sightcheck.runtime.window import Summary, Window

if TYPE_CHECKING:
    from sightcheck.runtime.methods.selection import Selection

WARM_UP_FRAMES, WARM_UP_SECONDS = 30, 30.0


def choose_floor(measured: Measured, wanted: float | None = None) -> float:
    """By default ten points under the baseline, or three times its error if that comes first."""
    if wanted is None:
        one_error = measured.images / (measured.distinct_images or measured.images)
        errors = max(measured.errors, one_error, (measured.most_error or 0) * measured.images)
        return max(0.0, measured.accuracy - 0.1, 1 - 3 * errors / measured.images)
    if not 0 <= wanted <= 1:
        raise SightcheckError(f"The floor is {wanted}: give an accuracy from 0 to 1, such as 0.85.")
    return float(wanted)


class Stream:
    """With a span, reports cover a rolling window. Without one, they cover every frame."""

    KEPT: tuple[str, ...] = ("_oracle", "_methods", "last_status", "_first_time", "_last_time", "_reported")
    KEPT += ("_frames", "_unreadable", "_expected_right", "dropped", "idle", "_inherited", "_frames_forgotten")

    def __init__(
        self,
        bundle: Bundle,
        backend: str,
        span: Span | None,
        floor: float | None = None,
        selection: "Selection | None" = None,
        approved: Sequence[Condition] = (),
    ) -> None:
        self._bundle, self._backend = bundle, backend
        self._floor = choose_floor(bundle.manifest.measured, floor)
        self._oracle = Oracle(bundle, span, self._floor)
        self.idle = IdleCount(span, bundle.manifest.rules.limits.frozen_frames)
        self._assessor = Assessor(bundle.tables, self._oracle, self.idle, self._floor, approved)
        self._methods = selection.follow(span) if selection else None
        self._started = time.monotonic()
        self.last_status = Status("warming", alarm=False)
        """The status last given out, on which hysteresis rests."""
        self._first_time = self._last_time = 0.0
        self._frames = self._unreadable = 0
        self._camera: Camera | None = None
        self._frames_forgotten = 0
        self._expected_right = 0.0
        self.dropped = 0
        """Frames that the source has lost so far."""
        self._reported = self._inherited = self.totals()

    @property
    def model(self) -> str:
        return self._bundle.manifest.model

    @property
    def frozen_frames(self) -> int:
        return self._bundle.manifest.rules.limits.frozen_frames

    def succeed(self, earlier: "Stream") -> None:
        """Takes over its uptime and its counters, and nothing that it has learnt."""
        self._started, self._inherited = earlier._started, earlier.totals_of_all_models()

    def totals_of_all_models(self) -> Tally:
        return Tally(**{name: total + getattr(self._inherited, name) for name, total in self.totals()})

    @property
    def _window(self) -> Window:
        return self._oracle.window

    def see(self, camera: Camera) -> None:
        """What a camera showed before or during a fault, or at another size, says nothing about the present."""
        if not self._camera:  # its own watch tells a freeze from a still scene that an encoder repeats
            self.idle.frozen_frames = math.inf
            self._oracle.allow_repeats()
        earlier, self._camera = self._camera or camera, camera
        if earlier.status in CAMERA_FAULTS or camera.status in CAMERA_FAULTS or earlier.size not in (None, camera.size):
            self._window.empty()
            self.idle.empty()
            self._frames_forgotten = self._frames

    @property
    def is_frozen(self) -> bool:
        return self._camera_is("frozen")

    def _camera_is(self, *statuses: str) -> bool:
        return self._camera is not None and self._camera.status in statuses

    def _summary(self, now: float) -> Summary | None:
        return None if self._camera_is("starting", *CAMERA_FAULTS) else self._window.summary(now)

    def observe(self, batch: Batch) -> list[FrameResult]:
        self._unreadable += len(batch.unreadable)
        if batch.idle or self.idle.total:
            self.idle.add(batch.idle, among_scored=bool(batch.frames))
        if not (frames := batch.frames):
            return []
        verdicts, all_maps = self._oracle.observe(batch)
        if self.is_frozen:
            verdicts.broken[:, invariants.FROZEN] = True
        results, classes = [], self._bundle.manifest.classes
        for frame, index, confidence, probability, broken, maps in zip(
            frames, *map(np.ndarray.tolist, verdicts), all_maps, strict=True
        ):
            name, index = (None, None) if index == invariants.NO_CLASS else (classes[index], index)
            names = tuple(compress(invariants.NAMES, broken))
            results.append(FrameResult(frame.name, frame.time, name, index, confidence, probability, names, maps=maps))
        if self._frames == self._frames_forgotten:
            self._first_time = frames[0].time
        self._last_time = frames[-1].time
        self._count(results)
        return self._methods.observe(batch, verdicts, results) if self._methods else results

    def _count(self, results: list[FrameResult]) -> None:
        """The fleet makes accuracies of the totals, so frames that say nothing of it enter them as unreadable."""
        if self._is_misled():
            self._unreadable += len(results)
            return
        self._frames += len(results)
        for result in results:
            self._expected_right += result.probability

    def _is_misled(self) -> bool:
        return self.is_frozen

    def estimates(self) -> dict[str, float]:
        """The window's accuracy by the default and by each selected estimator."""
        summary = self._window.summary()
        if not (summary and (estimate := self._assess(summary, -math.inf).estimate)):
            return {}
        return {DEFAULT: estimate.value} | (self._methods.estimates(summary) if self._methods else {})

    def totals(self) -> Tally:
        return Tally(
            frames=self._frames,
            expected_right=self._expected_right,
            unreadable=self._unreadable,
            dropped=self.dropped,
            idle=self.idle.total,
        )

    def status(self, now: float) -> Status:
        """Cheaper than a whole report."""
        if not self._camera_is("starting"):  # a resumed status waits for the first frame
            self.last_status = self._assess(self._summary(now), now).status
        return self.last_status

    def peek(self, now: float = -math.inf) -> Report:
        """A report that changes nothing that follows. `now` is on the frames' clock."""
        manifest, summary = self._bundle.manifest, self._summary(now)
        status, condition, cause, estimate, familiar = self._assess(summary, now)
        precision = estimate_precision(summary, self._bundle.tables.error_model) if summary else {}
        miou, iou = self._overlap(summary, estimate)
        broken = zip(invariants.NAMES, summary.products[ONE, BROKEN:].tolist(), strict=True) if summary else ()
        report = Report(
            time=datetime.now(timezone.utc),
            uptime=time.monotonic() - self._started,
            model=manifest.model,
            backend=self._backend,
            frames=summary.frames if summary else 0,
            effective_frames=round(summary.effective_frames) if summary else 0,
            idle=self.idle.recent(now),
            accuracy=Accuracy(
                estimate=estimate.value if estimate else None,
                low=estimate.low if estimate else None,
                high=estimate.high if estimate else None,
                baseline=manifest.measured.accuracy,
                floor=self._floor,
                alarm=status.alarm,
                extrapolated=bool(estimate and estimate.extrapolated),
            ),
            miou=miou,
            iou=iou,
            shift=Shift(
                status=status.shift,
                cause=cause,
                frechet_distance=frechet_distance(summary, condition.reference) if summary else None,
                condition=condition.name,
            ),
            precision={manifest.classes[index]: value for index, value in precision.items()},
            rare=self._oracle.rare.read(familiar) if self._oracle.rare else {},
            broken={name: int(count) for name, count in broken if count},
            since_last=Tally(**{name: total - getattr(self._reported, name) for name, total in self.totals()}),
        )
        return self._methods.amend(report, summary, estimate) if self._methods else report

    def report(self, now: float = -math.inf) -> Report:
        report, self._reported = self.peek(now), self.totals()
        self.status(now)
        return report

    def _overlap(
        self, summary: Summary | None, estimate: Estimate | None
    ) -> tuple[Interval | None, dict[str, float] | None]:
        manifest = self._bundle.manifest
        if not manifest.segmentation:
            return None, None
        if not (summary and estimate):
            return Interval(estimate=None, low=None, high=None), {}
        by_class = [estimate_iou(summary, accuracy) for accuracy in (estimate.value, estimate.low, estimate.high)]
        value, low, high = (sum(iou.values()) / len(iou) for iou in by_class)
        named = {manifest.classes[index]: iou for index, iou in by_class[0].items()}
        return Interval(estimate=value, low=low, high=high), named

    def _assess(self, summary: Summary | None, now: float) -> Assessment:
        if self.is_frozen:
            return self._assessor.without_frames("shifted", "frozen")
        if self._camera_is("starting", *CAMERA_FAULTS):
            return self._assessor.without_frames("warming")
        young = self._frames - self._frames_forgotten < WARM_UP_FRAMES
        young = young and max(self._last_time, self.idle.last_time) - self._first_time < WARM_UP_SECONDS
        return self._assessor.assess(summary, now, self.last_status, young)
