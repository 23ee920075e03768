"""One stream of frames as users see it: a result for each frame, and reports."""

import math
import time
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

from sightcheck.kernels import invariants
from sightcheck.kernels.window import BROKEN, ONE
from sightcheck.runtime.backends.batch import Batch, Taken
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.frames.freeze_watch import FreezeWatch
from sightcheck.runtime.frames.view.opinion import EMPTY_SCENE, SURE
from sightcheck.runtime.messages.choices import DEFAULT
from sightcheck.runtime.messages.protocol import CAMERA_FAULTS
from sightcheck.runtime.messages.report import Accuracy, Camera, Report, Shift, UnusedGpu
from sightcheck.runtime.oracle.approved_conditions import Condition
from sightcheck.runtime.oracle.assessment import Assessor, choose_floor
from sightcheck.runtime.oracle.counters import IDLE, STILL, UNREADABLE, Counters
from sightcheck.runtime.oracle.further_methods import FurtherMethods, MethodFindings
from sightcheck.runtime.oracle.input_state import InputState
from sightcheck.runtime.oracle.scoring import Oracle
from sightcheck.runtime.oracle.trouble.watch import TroubleWatch
from sightcheck.runtime.stats.difference import DifferenceTally
from sightcheck.runtime.stats.shift import frechet_distance
from sightcheck.runtime.stats.window_limits import WindowLimits
from sightcheck.runtime.tasks.frame_result import FrameResult


class MonitoredStream:
    """With limits, reports cover a rolling window. Without them, they cover every frame."""

    STORED = {
        "oracle": "oracle",
        "input": "input",
        "counters": "counters",
        "assessor": "assessor",
        "methods": "_methods",
        "trouble": "trouble",
        "candidate": "candidate",
    }

    def __init__(
        self,
        bundle: Bundle,
        backend: str,
        limits: WindowLimits | None,
        floor: float | None = None,
        methods: FurtherMethods | None = None,
        approved: Sequence[Condition] = (),
    ) -> None:
        self.bundle, self.backend, self._methods = bundle, backend, methods
        self.unused_gpu: UnusedGpu | None = None
        floor = choose_floor(bundle.manifest.measured, floor)
        self.oracle = Oracle(bundle, limits, floor)
        self.input = InputState(limits, FreezeWatch(bundle.manifest.rules.limits.frozen_frames))
        self.counters = Counters(bundle.task.ratios, bundle.task.has_estimate)
        self.assessor = Assessor(bundle.tables, self.oracle, self.input, floor, approved)
        self.trouble = TroubleWatch(bundle.task.picture_may_change, limits)
        self.candidate = DifferenceTally()
        self._started, self._sure_answers = time.monotonic(), 0

    def succeed(self, earlier: "MonitoredStream") -> None:
        """Takes over what belongs to the camera: its uptime, its counters, its freeze watch and its trouble."""
        self._started, watch = earlier._started, earlier.input.freeze
        self.counters.inherit(earlier.counters)
        watch.frozen_frames, watch.may_repeat = self.input.freeze.frozen_frames, self.input.freeze.may_repeat
        self.input.freeze, self.input.camera = watch, earlier.input.camera
        self.input.listed, self.trouble = earlier.input.listed, earlier.trouble
        self.trouble.change_model(self.bundle.task.picture_may_change)

    def see(self, camera: Camera) -> None:
        """What a camera showed before or during a fault, or at another size, says nothing about the present."""
        earlier, self.input.camera = self.input.camera or camera, camera
        if earlier.status in CAMERA_FAULTS or camera.status in CAMERA_FAULTS or earlier.size not in (None, camera.size):
            self.forget()

    def forget(self) -> None:
        self.oracle.window.empty()
        self.input.empty()

    def observe(self, batch: Batch, with_results: bool = True) -> list[FrameResult]:
        """Results cost time, and a report needs none."""
        looks = self.trouble.take(batch)
        totals, frozen = self.counters.totals, self.input.add(batch, looks)
        totals[UNREADABLE] += len(batch.unreadable)
        totals[IDLE] += len(batch.idle)
        probabilities, results = self._score(batch, frozen, with_results) if batch.frames else ([], [])
        for place in looks:
            self._look(batch, batch.taken[place], probabilities)
        self._sure_answers += _count_sure(probabilities)
        return results

    def answer(self, batch: Batch) -> list[FrameResult]:
        """In place of `observe`, where another stream watches the camera."""
        return self._score(batch, [False] * len(batch.frames), with_results=True)[1] if batch.frames else []

    def _look(self, batch: Batch, taken: Taken, probabilities: list[float]) -> None:
        now, row = taken.frame.time, taken.row
        if row is None:
            opinion = None if taken.frame.triggered is False else EMPTY_SCENE
        else:
            opinion = (
                None if self.input.misleads or not self.bundle.task.has_estimate else self.oracle.opinion(batch, row)
            )
        window = self.assessor.assess(now) if self.oracle.window.limits else None
        self.trouble.look(taken, opinion, self._sure_answers + _count_sure(probabilities[: row or 0]), window)
        self.trouble.update(now, window, self.input)

    def _score(self, batch: Batch, frozen: Sequence[bool], with_results: bool) -> tuple[list[float], list[FrameResult]]:
        verdicts, answers = self.oracle.observe(batch, frozen)
        probabilities = verdicts.probability.tolist()
        if self.input.misleads:  # the fleet makes accuracies of the totals
            self.counters.totals[UNREADABLE] += len(probabilities)
        else:
            self.counters.add_scored(probabilities, answers.tolist())
            self.counters.totals[STILL] += batch.still
        results = self.oracle.results(batch) if with_results or self._methods else []
        if self._methods:
            results = self._methods.observe(batch, verdicts, results)
        return probabilities, results if with_results else []

    def estimates(self) -> dict[str, float]:
        """The window's accuracy by the default and by each selected estimator."""
        found = self.assessor.assess(-math.inf)
        if not (found.sums and found.estimate):
            return {}
        return {DEFAULT: found.estimate.value} | (self._methods.estimates(found.sums) if self._methods else {})

    def report(self, now: float = -math.inf, source: str | None = None) -> Report:
        return Report(**self.close_stretch(now), source=source)

    def close_stretch(self, now: float) -> dict[str, Any]:
        """The fields of a report that is given out, after which `since_last` starts again."""
        fields = self.report_fields(now)
        self.counters.mark_reported()
        self.update(now)
        return fields | {"trouble": self.trouble.worst}

    def update(self, now: float) -> None:
        """Settles the status and the trouble, on which hysteresis and news rest."""
        self.trouble.update(now, self.assessor.update(now), self.input)

    def report_fields(self, now: float) -> dict[str, Any]:
        """Reading them changes nothing that follows. `now` is on the frames' clock."""
        manifest, tables, rare = self.bundle.manifest, self.bundle.tables, self.oracle.rare
        assessment = self.assessor.assess(now)
        status, condition, cause, sums, default, familiar, *_ = assessment
        methods = self._methods.findings(sums, default) if self._methods else MethodFindings(default)
        precision = self.bundle.task.precision_by_class(sums, tables.error_model) if sums and default else {}
        broken = zip(invariants.NAMES, sums.products[ONE, BROKEN:].tolist(), strict=True) if sums else ()
        shown = methods.estimate
        accuracy = Accuracy(
            estimate=shown.value if shown else None,
            low=shown.low if shown else None,
            high=shown.high if shown else None,
            baseline=manifest.measured.accuracy if self.bundle.task.has_estimate else None,
            floor=self.assessor.floor if self.bundle.task.has_estimate else None,
            alarm=status.alarm,
            extrapolated=bool(default and default.extrapolated),
            estimator=methods.estimator,
        )
        distance = frechet_distance(sums, condition.reference) if sums else None
        return self.bundle.task.report_fields(sums, default) | {
            "time": datetime.now(timezone.utc),
            "uptime": time.monotonic() - self._started,
            "model": manifest.model,
            "task": manifest.task,
            "backend": self.backend,
            "unused_gpu": self.unused_gpu,
            "probe": self.input.probe,
            "crops_per_frame": self.input.crops_per_frame(now),
            "frames": sums.frames if sums else 0,
            "effective_frames": round(sums.effective_frames) if sums else 0,
            "idle": self.input.idle.recent(now),
            "trouble": self.trouble.read(now, assessment, self.input),
            "accuracy": accuracy,
            "shift": Shift(status=status.shift, cause=cause, frechet_distance=distance, condition=condition.name),
            "precision": {manifest.classes[index]: value for index, value in precision.items()},
            "rare": rare.read(familiar) if rare and self.input.probe != "failed" else {},
            "broken": {name: int(count) for name, count in (*broken, *methods.broken.items()) if count},
            "review": methods.review,
            "tolerance_proven": status.shift == "stable" and not status.approved if methods.has_tolerance else None,
            "since_last": self.counters.since_last(),
        }


def _count_sure(probabilities: Sequence[float]) -> int:
    return len([probability for probability in probabilities if probability >= SURE])
