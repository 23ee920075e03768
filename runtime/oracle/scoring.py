"""The causal oracle: follows one stream, from a graph's outputs to a verdict on each frame and a moving window."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from sightcheck.kernels import invariants
from sightcheck.kernels.alarm import RAISED, quiet_alarm, update_alarm
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import bind
from sightcheck.kernels.invariants import Samples, check_samples
from sightcheck.kernels.judge import judge_blanks
from sightcheck.kernels.scenes import POSITION_COLUMNS, RANK, assign_scenes, no_scenes
from sightcheck.kernels.tracks import assign_tracks, no_tracks
from sightcheck.kernels.window import ROW_COLUMNS, Evidence, make_rows
from sightcheck.runtime.backends.base import Outputs, Step
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.frames.rules import AllowedClasses
from sightcheck.runtime.stats.rare_classes import RareWatch
from sightcheck.runtime.stats.window import Advance, Window
from sightcheck.runtime.stats.window_limits import WindowLimits
from sightcheck.runtime.tasks.base import Scoring, ScoringSteps


class Verdicts(NamedTuple):
    """What the oracle says of a batch, one row a frame. Its next call may overwrite them."""

    prediction: Array
    confidence: Array
    probability: Array
    broken: Array


class Scored(NamedTuple):
    verdicts: Verdicts
    fields: Sequence[Mapping[str, Any]]
    """The task's own fields of each frame's result."""
    totals: Array
    """[3]: the batch's answers, those expected to be right, and the truths expected to be missed."""


class _Plan(NamedTuple):
    """Buffers for one batch size, and the kernels bound to them."""

    samples: Samples
    assign_scenes: Callable[[list[int]], None]
    """Takes the frames' track numbers."""
    task: ScoringSteps
    checks: list[Step]
    sums: list[Step]
    advance_window: Advance
    verdicts: Verdicts


class Oracle:
    STORED = {"scenes": "_scenes", "task": "_scorer", "alarm": "_alarm", "window": "window", "rare": "rare"}

    def __init__(self, bundle: Bundle, limits: WindowLimits | None, floor: float) -> None:
        manifest, self._tables = bundle.manifest, bundle.tables
        self._classes = len(manifest.classes)
        self._allowed = AllowedClasses(manifest.rules, manifest.classes)
        self._invariant_limits = manifest.rules.limits.for_kernel()
        self._scenes = no_scenes(self._tables.scaler)
        self._tracks = cache(no_tracks)
        self._scorer = bundle.task.new_scorer()
        self._alarm = quiet_alarm(floor, self._tables.error_model.scatter)
        self._plans: dict[int, _Plan] = {}
        self.window = Window(self._classes, self._scorer.entries, limits)
        watched = manifest.measured.watched
        self.rare = RareWatch(watched, manifest.classes, rolling=limits is not None) if watched else None

    @property
    def alarm(self) -> bool:
        return bool(self._alarm.state[RAISED])

    def observe(self, batch: Batch, frozen: Sequence[bool]) -> Scored:
        times = [frame.time for frame in batch.frames]
        if len(times) not in self._plans:
            self._plans[len(times)] = self._plan(batch.outputs)
        samples, assign, task, checks, sums, advance_window, verdicts = self._plans[len(times)]
        _, samples.taps[:], samples.image_stats[:] = batch.outputs
        samples.frozen[:] = frozen
        self._allowed.fill(samples.allowed, [frame.tags for frame in batch.frames])
        assign([frame.track for frame in batch.frames])
        task.read(batch)
        for step in checks:
            step()
        fields = task.finish(batch)
        for step in sums:
            step()
        advance_window(times, times[-1])
        return Scored(verdicts, fields, task.amounts.totals)

    def _assigner(self, taps: Array, *others: object) -> Callable[[list[int]], None]:
        numbers, by_appearance = np.zeros(len(taps), np.int64), bind(assign_scenes, taps, *others)
        known = self._tracks  # holding `self` would make a cycle, and keep a replaced model's tables in memory
        by_tracks = cache(lambda: bind(assign_tracks, numbers, known(), taps, *others))

        def assign(tracks: list[int]) -> None:
            if any(tracks):
                numbers[:] = tracks
                by_tracks()()
            else:
                by_appearance()

        return assign

    def _plan(self, outputs: Outputs) -> _Plan:
        taps, stats = np.zeros_like(outputs.taps), np.zeros_like(outputs.image_stats)
        tables, frames = self._tables, len(taps)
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
        )
        task, blank, rows = self._scorer.prepare(scoring), np.zeros(frames, bool), np.zeros((frames, ROW_COLUMNS))
        samples = Samples(prediction, probability, taps, stats, np.zeros(frames, bool), scoring.allowed)
        evidence = Evidence(probability, gap, scoring.out_of_range, blank, features, scoring.residual, stats, broken)
        sums = [bind(update_alarm, probability, positions, self._alarm), bind(make_rows, evidence, tables.axes, rows)]
        if self.rare:
            sums.append(partial(self.rare.observe, prediction, scoring.confidence, positions[:, RANK]))
        return _Plan(
            samples=samples,
            assign_scenes=self._assigner(taps, stats, tables.scaler, self._scenes, features, positions),
            task=task,
            checks=[
                bind(judge_blanks, stats, tables.reference.blank_spread, 1 / self._classes, probability, blank),
                bind(check_samples, samples, tables.tree, self._invariant_limits, broken),
            ],
            sums=sums,
            advance_window=self.window.bind(rows, task.amounts, positions),
            verdicts=Verdicts(prediction, scoring.confidence, probability, broken),
        )
