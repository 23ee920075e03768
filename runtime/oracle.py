"""The causal oracle: follows one stream, from a graph's outputs to a verdict on each frame and a moving window."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sightcheck.kernels import invariants
from sightcheck.kernels.alarm import RAISED, quiet_alarm, update_alarm
from sightcheck.kernels.compiler import Array, bind
from sightcheck.kernels.invariants import Samples, check_samples
from sightcheck.kernels.judge import judge_blanks, judge_frames
from sightcheck.kernels.scenes import IDENTICAL_RUN, PLACE_COLUMNS, no_scenes, place_frames
from sightcheck.kernels.window import ROW_COLUMNS, Evidence, make_rows
from sightcheck.runtime.batch import Outputs
from sightcheck.runtime.bundle import Bundle
from sightcheck.runtime.classification import Classifier
from sightcheck.runtime.rules import AllowedClasses
from sightcheck.runtime.span import Span
from sightcheck.runtime.window import Advance, Window


class Verdicts(NamedTuple):
    """One row a frame. The oracle's next call may overwrite them."""

    prediction: Array
    confidence: Array
    probability: Array
    broken: Array


class _Plan(NamedTuple):
    """Buffers for one batch size, and the kernels bound to them."""

    inputs: Outputs
    allowed: Array
    steps: list[Callable[[], None]]
    advance_window: Advance
    verdicts: Verdicts


class Oracle:
    def __init__(self, bundle: Bundle, span: Span | None, floor: float) -> None:
        manifest, self._tables = bundle.manifest, bundle.tables
        self._allowed = AllowedClasses(manifest.rules, manifest.classes)
        self._limits = manifest.rules.limits.for_kernel()
        self._scenes = no_scenes(self._tables.standard)
        self._task = Classifier(self._tables.classes)
        self._alarm = quiet_alarm(floor)
        self._plans: dict[int, _Plan] = {}
        self.window = Window(len(manifest.classes), span)

    @property
    def alarm(self) -> bool:
        return bool(self._alarm.state[RAISED])

    @property
    def frozen(self) -> bool:
        return bool(self._scenes.places[self._scenes.recency[0], IDENTICAL_RUN] >= self._limits.frozen_frames)

    def observe(self, outputs: Outputs, times: Sequence[float], tags: Sequence[Mapping[str, str]]) -> Verdicts:
        if len(times) not in self._plans:
            self._plans[len(times)] = self._plan(Outputs(*map(np.zeros_like, outputs)))
        inputs, allowed, steps, advance_window, verdicts = self._plans[len(times)]
        inputs.logits[:], inputs.taps[:], inputs.looks[:] = outputs
        self._allowed.fill(allowed, tags)
        for step in steps:
            step()
        advance_window(times, times[-1])
        return verdicts

    def _plan(self, inputs: Outputs) -> _Plan:
        tables, (logits, taps, looks), frames = self._tables, inputs, len(inputs.logits)
        features, places = np.zeros_like(taps), np.zeros((frames, PLACE_COLUMNS), np.int64)
        prediction, confidence, signals, residual = readings = self._task.buffers(frames)
        probability, outside, blank = np.zeros(frames), np.zeros(frames, bool), np.zeros(frames, bool)
        allowed, broken = np.ones(logits.shape, bool), np.zeros((frames, len(invariants.NAMES)), bool)
        samples = Samples(prediction, probability, taps, looks, places, allowed)
        evidence = Evidence(probability, confidence, outside, blank, features, residual, looks, broken)
        rows = np.zeros((frames, ROW_COLUMNS))
        steps = [
            bind(place_frames, taps, looks, tables.standard, self._scenes, features, places),
            self._task.bind(logits, features, places, readings),
            bind(judge_frames, signals, tables.judge, probability, outside),
            bind(judge_blanks, looks, tables.reference.blank_spread, 1 / logits.shape[1], probability, blank),
            bind(check_samples, samples, tables.tree, self._limits, broken),
            bind(update_alarm, probability, places, self._alarm),
            bind(make_rows, evidence, tables.axes, rows),
        ]
        advance_window = self.window.bind(rows, prediction, probability, places)
        return _Plan(inputs, allowed, steps, advance_window, Verdicts(prediction, confidence, probability, broken))
