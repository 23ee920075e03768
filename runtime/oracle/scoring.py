"""The causal oracle: follows one stream, from a graph's outputs to a verdict on each frame and a moving window."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from sightcheck.kernels import invariants
from sightcheck.kernels.alarm import RAISED, quiet_alarm, update_alarm
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import bind
from sightcheck.kernels.invariants import Samples, check_samples
from sightcheck.kernels.judge import judge_blanks
from sightcheck.kernels.scenes import POSITION_COLUMNS, SCENE, no_scenes
from sightcheck.kernels.tracks import assign_tracks, no_tracks
from sightcheck.kernels.window import BROKEN, RESIDUAL, ROW_COLUMNS, Evidence, make_rows
from sightcheck.runtime.backends.base import Outputs, Step
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.frames.rules import AllowedClasses
from sightcheck.runtime.frames.view.opinion import Opinion
from sightcheck.runtime.messages.report import Cause
from sightcheck.runtime.stats.rare_classes import RareWatch
from sightcheck.runtime.stats.window import Advance, Window
from sightcheck.runtime.stats.window_limits import WindowLimits
from sightcheck.runtime.tasks.base import Scoring, ScoringSteps
from sightcheck.runtime.tasks.frame_result import FrameResult


class Verdicts(NamedTuple):
    """What the oracle says of a batch, one row a frame. Its next call may overwrite them."""

    prediction: Array
    confidence: Array
    probability: Array
    broken: Array
    suspect: Array
    rows: Array
    """[frames, ROW_COLUMNS]: what the window keeps."""


class _Plan(NamedTuple):
    """Buffers for one batch size, and the kernels bound to them."""

    samples: Samples
    track_numbers: Array
    assign_scenes: Step
    task: ScoringSteps
    checks: list[Step]
    sums: list[Step]
    advance_window: Advance
    verdicts: Verdicts
    positions: Array


class Oracle:
    STORED = {"scenes": "_scenes", "task": "_scorer", "alarm": "_alarm", "window": "window", "rare": "rare"}

    def __init__(self, bundle: Bundle, limits: WindowLimits | None, floor: float) -> None:
        manifest, self._tables = bundle.manifest, bundle.tables
        self._classes = len(manifest.classes)
        self._allowed = AllowedClasses(manifest.rules, manifest.classes)
        self._invariant_limits = manifest.rules.limits.for_kernel()
        self._scenes = no_scenes(self._tables.scaler)
        self._tracks = no_tracks()
        self.task, self._scorer = bundle.task, bundle.task.new_scorer()
        self._alarm = quiet_alarm(floor, self._tables.error_model.scatter)
        self._plans: dict[int, _Plan] = {}
        self.window = Window(
            self._classes, self._scorer.entries, limits, self.task.further_amounts, self.task.has_class_mix
        )
        watched = manifest.measured.watched
        self.rare = RareWatch(watched, manifest.classes, rolling=limits is not None) if watched else None

    @property
    def alarm(self) -> bool:
        return bool(self._alarm.state[RAISED])

    @property
    def cause(self) -> Cause | None:
        return self.task.cause_found_by(self._scorer)

    @property
    def is_blind(self) -> bool:
        return self.task.is_found_blind(self._scorer)

    def observe(self, batch: Batch, frozen: Sequence[bool]) -> tuple[Verdicts, Array]:
        """Also gives the batch's answers predicted, right and missed."""
        frames, times = batch.frames, []
        if len(frames) not in self._plans:
            self._plans[len(frames)] = self._plan(batch.outputs)
        samples, numbers, assign, task, checks, sums, advance_window, verdicts, _ = self._plans[len(frames)]
        _, samples.taps[...], samples.image_stats[...] = batch.outputs
        for row, frame in enumerate(frames):  # NumPy takes a few numbers faster one by one than as a list
            numbers[row], samples.frozen[row] = frame.track, frozen[row]
            times.append(frame.time)
        self._allowed.fill(samples.allowed, frames)
        assign()
        task.read(batch)
        for step in checks:
            step()
        task.finish()
        for step in sums:
            step()
        advance_window(times, times[-1])
        return verdicts, task.amounts.totals

    def results(self, batch: Batch) -> list[FrameResult]:
        """Of the batch that it last observed."""
        plan, results = self._plans[len(batch.frames)], []
        columns = [column.tolist() for column in plan.verdicts[:4]]
        for row, (frame, index, confidence, probability, broken) in enumerate(zip(batch.frames, *columns, strict=True)):
            name, index = (None, None) if index < 0 else (self.task.classes[index], index)
            names, own = tuple(compress(invariants.NAMES, broken)), plan.task.own_fields(batch, row)
            results.append(FrameResult(frame.name, frame.time, name, index, confidence, probability, names, **own))
        return results

    def opinion(self, batch: Batch, row: int) -> Opinion:
        """Of a frame of the batch that it last observed."""
        plan = self._plans[len(batch.frames)]
        residual = plan.verdicts.rows[row, RESIDUAL:BROKEN]
        probabilities = plan.verdicts.probability if plan.task.opinions is None else plan.task.opinions
        return Opinion(
            answer=str(plan.verdicts.prediction[row]),
            probability=float(probabilities[row]),
            floor=self._alarm.floor,
            strangeness=float(residual @ residual / self._tables.reference.rare_residual),
            scene=int(plan.positions[row, SCENE]),
            chance=self.task.chance,
        )

    def _plan(self, outputs: Outputs) -> _Plan:
        taps, stats = np.zeros_like(outputs.taps), np.zeros_like(outputs.image_stats)
        tables, scaler, scenes, frames = self._tables, self._tables.scaler, self._scenes, len(taps)
        scoring = Scoring(
            features=(features := np.zeros_like(taps)),
            positions=(positions := np.zeros((frames, POSITION_COLUMNS), np.int64)),
            allowed=np.ones((frames, self._classes), bool),
            prediction=(prediction := np.zeros(frames, np.int64)),
            confidence=np.zeros(frames, np.float32),
            probability=(probability := np.zeros(frames)),
            confidence_gap=(gap := np.zeros(frames)),
            out_of_range=np.zeros(frames, bool),
            residual=np.zeros((frames, tables.axes.shift.shape[1]), np.float32),
            broken=(broken := np.zeros((frames, len(invariants.NAMES)), bool)),
            suspect=np.zeros(frames, bool),
            scaler=tables.scaler,
            shift_axes=tables.axes.shift,
        )
        task, blank, rows = self._scorer.prepare(scoring), np.zeros(frames, bool), np.zeros((frames, ROW_COLUMNS))
        samples = Samples(prediction, probability, taps, stats, np.zeros(frames, bool), scoring.allowed)
        evidence = Evidence(probability, gap, scoring.out_of_range, blank, features, scoring.residual, stats, broken)
        observations = task.observations or (probability, positions)
        sums = [bind(update_alarm, *observations, self._alarm), bind(make_rows, evidence, tables.axes, rows)]
        if self.rare:
            sums.append(self.rare.bind(prediction, scoring.confidence, positions))
        return _Plan(
            samples=samples,
            track_numbers=(numbers := np.zeros(frames, np.int64)),
            assign_scenes=bind(assign_tracks, numbers, self._tracks, taps, stats, scaler, scenes, features, positions),
            task=task,
            checks=[
                bind(judge_blanks, stats, tables.reference.blank_spread, self.task.chance, probability, blank),
                bind(check_samples, samples, tables.tree, self._invariant_limits, broken),
            ],
            sums=sums,
            advance_window=self.window.bind(rows, task.amounts, positions),
            verdicts=Verdicts(prediction, scoring.confidence, probability, broken, scoring.suspect, rows),
            positions=positions,
        )
