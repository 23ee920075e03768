"""The causal oracle: follows one stream, from a graph's outputs to a verdict on each frame and a moving window."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sightcheck.kernels import invariants
from sightcheck.kernels.alarm import RAISED, quiet_alarm, update_alarm
from sightcheck.kernels.compiler import Array
from sightcheck.kernels.invariants import Samples, check_samples
from sightcheck.kernels.judge import judge_frames
from sightcheck.kernels.scenes import IDENTICAL_RUN, PLACE_COLUMNS, no_scenes, place_frames
from sightcheck.kernels.signals import Readings
from sightcheck.kernels.window import ROW_COLUMNS, Evidence, make_rows
from sightcheck.runtime.batch import Outputs
from sightcheck.runtime.bundle import Bundle
from sightcheck.runtime.classification import Classifier
from sightcheck.runtime.rules import AllowedClasses
from sightcheck.runtime.window import Span, Window


class Verdicts(NamedTuple):
    """One row a frame. The oracle's next call may overwrite them."""

    prediction: Array
    confidence: Array
    probability: Array
    broken: Array


class _Buffers(NamedTuple):
    readings: Readings
    verdicts: Verdicts
    features: Array
    places: Array
    allowed: Array
    outside: Array
    rows: Array


class Oracle:
    def __init__(self, bundle: Bundle, span: Span | None, floor: float) -> None:
        manifest, self._tables = bundle.manifest, bundle.tables
        self._allowed = AllowedClasses(manifest.rules, manifest.classes)
        self._limits = manifest.rules.limits.for_kernel()
        self._scenes = no_scenes(self._tables.standard)
        self._task = Classifier(self._tables.classes)
        self._alarm = quiet_alarm(floor)
        self._buffers: dict[int, _Buffers] = {}
        self.window = Window(len(manifest.classes), span)

    @property
    def alarm(self) -> bool:
        return bool(self._alarm.state[RAISED])

    @property
    def frozen(self) -> bool:
        return bool(self._scenes.places[self._scenes.recency[0], IDENTICAL_RUN] >= self._limits.frozen_frames)

    def observe(self, outputs: Outputs, times: Sequence[float], tags: Sequence[Mapping[str, str]]) -> Verdicts:
        tables, (logits, taps, looks) = self._tables, outputs
        buffers = self._buffers.get(len(times)) or self._allocate(outputs)
        readings, verdicts, features, places, allowed, outside, rows = buffers
        prediction, confidence, probability, broken = verdicts

        place_frames(taps, looks, tables.standard, self._scenes, features, places)
        self._task.read(logits, features, places, readings)
        judge_frames(readings.signals, tables.judge, probability, outside)
        self._allowed.fill(allowed, tags)
        samples = Samples(prediction, probability, taps, looks, places, allowed)
        check_samples(samples, tables.tree, self._limits, broken)

        evidence = Evidence(probability, confidence, outside, features, readings.residual, looks, broken)
        make_rows(evidence, tables.axes, rows)
        self.window.add(times, rows, prediction, probability, places)
        update_alarm(probability, places, self._alarm)
        return verdicts

    def _allocate(self, outputs: Outputs) -> _Buffers:
        frames = len(outputs.logits)
        readings, broken = self._task.buffers(frames), np.zeros((frames, len(invariants.NAMES)), bool)
        self._buffers[frames] = _Buffers(
            readings=readings,
            verdicts=Verdicts(readings.prediction, readings.confidence, np.zeros(frames), broken),
            features=np.zeros_like(outputs.taps),
            places=np.zeros((frames, PLACE_COLUMNS), np.int64),
            allowed=np.ones(outputs.logits.shape, bool),
            outside=np.zeros(frames, bool),
            rows=np.zeros((frames, ROW_COLUMNS)),
        )
        return self._buffers[frames]
