"""The causal oracle: follows one stream, from a graph's outputs to a verdict on each frame and a moving window."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from sightcheck.kernels import invariants
from sightcheck.kernels.alarm import RAISED, quiet_alarm, update_alarm
from sightcheck.kernels.compiler import Array, bind
from sightcheck.kernels.invariants import Samples, check_samples
from sightcheck.kernels.judge import judge_blanks
from sightcheck.kernels.scenes import IDENTICAL_RUN, PLACE_COLUMNS, RANK, no_scenes, place_frames
from sightcheck.kernels.tracks import no_tracks, place_crops
from sightcheck.kernels.window import ROW_COLUMNS, Evidence, make_rows
from sightcheck.runtime.batch import Batch
from sightcheck.runtime.bundle import Bundle
from sightcheck.runtime.pixel_maps import PixelMaps
from sightcheck.runtime.rare import RareWatch
from sightcheck.runtime.rules import AllowedClasses
from sightcheck.runtime.span import Span
from sightcheck.runtime.task import Sheet, Steps
from sightcheck.runtime.window import Advance, Window


class Verdicts(NamedTuple):
    """One row a frame. The oracle's next call may overwrite them."""

    prediction: Array
    confidence: Array
    probability: Array
    broken: Array


class _Plan(NamedTuple):
    """Buffers for one batch size, and the kernels bound to them."""

    taps: Array
    looks: Array
    allowed: Array
    place: Callable[[list[int]], None]
    """Takes the frames' track numbers."""
    task: Steps
    checks: list[Callable[[], None]]
    sums: list[Callable[[], None]]
    advance_window: Advance
    verdicts: Verdicts


class Oracle:
    KEPT = ("_scenes", "_task", "_alarm", "window", "rare")

    def __init__(self, bundle: Bundle, span: Span | None, floor: float) -> None:
        manifest, self._tables = bundle.manifest, bundle.tables
        self._classes = len(manifest.classes)
        self._allowed = AllowedClasses(manifest.rules, manifest.classes)
        self._limits = manifest.rules.limits.for_kernel()
        self._scenes = no_scenes(self._tables.standard)
        self._tracks = cache(no_tracks)
        self._task = bundle.new_task()
        self._alarm = quiet_alarm(floor, self._tables.error_model.scatter)
        self._plans: dict[int, _Plan] = {}
        self.window = Window(self._classes, self._task.entries, span)
        watched = manifest.measured.watched
        self.rare = RareWatch(watched, manifest.classes, rolling=span is not None) if watched else None

    @property
    def alarm(self) -> bool:
        return bool(self._alarm.state[RAISED])

    @property
    def frozen(self) -> bool:
        return bool(self._scenes.places[self._scenes.recency[0], IDENTICAL_RUN] >= self._limits.frozen_frames)

    def allow_repeats(self) -> None:
        """From now on, no run of identical frames is frozen."""
        self._limits = self._limits._replace(frozen_frames=math.inf)
        self._plans.clear()

    def observe(self, batch: Batch) -> tuple[Verdicts, Sequence[PixelMaps | None]]:
        times = [frame.time for frame in batch.frames]
        if len(times) not in self._plans:
            self._plans[len(times)] = self._plan(np.zeros_like(batch.outputs.taps), np.zeros_like(batch.outputs.looks))
        taps, looks, allowed, place, task, checks, sums, advance_window, verdicts = self._plans[len(times)]
        _, taps[:], looks[:] = batch.outputs
        self._allowed.fill(allowed, [frame.tags for frame in batch.frames])
        place([frame.track for frame in batch.frames])
        task.read(batch)
        for step in checks:
            step()
        maps = task.finish(batch)
        for step in sums:
            step()
        advance_window(times, times[-1])
        return verdicts, maps

    def _placer(self, taps: Array, *others: object) -> Callable[[list[int]], None]:
        numbers, by_looks = np.zeros(len(taps), np.int64), bind(place_frames, taps, *others)
        known = self._tracks  # holding `self` would make a cycle, and keep a replaced model's tables in memory
        by_tracks = cache(lambda: bind(place_crops, numbers, known(), taps, *others))

        def place(tracks: list[int]) -> None:
            if any(tracks):
                numbers[:] = tracks
                by_tracks()()
            else:
                by_looks()

        return place

    def _plan(self, taps: Array, looks: Array) -> _Plan:
        tables, frames = self._tables, len(taps)
        sheet = Sheet(
            features=np.zeros_like(taps),
            places=np.zeros((frames, PLACE_COLUMNS), np.int64),
            allowed=np.ones((frames, self._classes), bool),
            prediction=np.zeros(frames, np.int64),
            confidence=np.zeros(frames, np.float32),
            probability=np.zeros(frames),
            unease=np.zeros(frames),
            outside=np.zeros(frames, bool),
            residual=np.zeros((frames, tables.axes.shift.shape[1]), np.float32),
            broken=np.zeros((frames, len(invariants.NAMES)), bool),
        )
        features, places, allowed, prediction, confidence, probability, unease, outside, residual, broken = sheet
        task, blank, rows = self._task.prepare(sheet), np.zeros(frames, bool), np.zeros((frames, ROW_COLUMNS))
        samples = Samples(prediction, probability, taps, looks, places, allowed)
        evidence = Evidence(probability, unease, outside, blank, features, residual, looks, broken)
        sums = [bind(update_alarm, probability, places, self._alarm), bind(make_rows, evidence, tables.axes, rows)]
        if self.rare:
            sums.append(partial(self.rare.observe, prediction, confidence, places[:, RANK]))
        return _Plan(
            taps=taps,
            looks=looks,
            allowed=allowed,
            place=self._placer(taps, looks, tables.standard, self._scenes, features, places),
            task=task,
            checks=[
                bind(judge_blanks, looks, tables.reference.blank_spread, 1 / self._classes, probability, blank),
                bind(check_samples, samples, tables.tree, self._limits, broken),
            ],
            sums=sums,
            advance_window=self.window.bind(rows, task.parts, probability, places),
            verdicts=Verdicts(prediction, confidence, probability, broken),
        )
