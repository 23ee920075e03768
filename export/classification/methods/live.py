"""Fits the estimators that can be selected live, and measures the interval that each deserves.

Both rest on sample sets: calibration images under one chain of edits, about as many as a window holds.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sightcheck.export.classification.class_tables import TableFitter
from sightcheck.export.classification.inference import LabelledOutputs
from sightcheck.export.classification.metaset import plan_stream, render
from sightcheck.export.classification.methods.autoeval import embed, fit_distance, fit_line, fit_network, summarise
from sightcheck.export.classification.methods.icos import fit_icos, refit_icos
from sightcheck.export.classification.options import ClassifierOptions
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.options import Progress
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.bundle.tables import Tables
from sightcheck.runtime.common.threads import in_order, usable_cores
from sightcheck.runtime.messages.choices import margins_of
from sightcheck.runtime.methods.base import Margins
from sightcheck.runtime.methods.companions import GraphRunner
from sightcheck.runtime.stats.window import WindowSums
from sightcheck.runtime.stats.window_limits import DEFAULT_FRAMES

MIN_SETS, USUAL_SETS, MIN_SET_FRAMES = 60, 240, 64
MIXED_EVERY = 3
"""Every third set holds few classes. AutoEval's sets keep the class mix, so these only measure its interval."""
FOLDS = 4
SETS_A_MARGIN = 80


class DefaultFit(NamedTuple):
    """What the oracle's own fit leaves for the optional methods."""

    graph: Graph
    clean: LabelledOutputs
    training: LabelledOutputs
    """`clean` itself, without --train-data."""
    tables: Tables
    fitter: TableFitter
    meta_frames: int


class SampleSet(NamedTuple):
    summary: WindowSums
    accuracy: float
    icos: float


def fit_live(default: DefaultFit, options: ClassifierOptions, progress: Progress) -> Iterator[tuple[str, NamedTuple]]:
    """The estimators' tables by name, from about as many edited images as the meta-set has."""
    (_, clean, training, tables, _, frames), backend = default, default.graph.backend()
    size = int(np.clip(frames // USUAL_SETS, MIN_SET_FRAMES, DEFAULT_FRAMES))
    count, labels = max(MIN_SETS, frames // size), clean.labels[clean.kept_rows]
    halves, unseen_by = clean.scenes % 2, []
    if options.wants("icos"):
        progress("Growing ICOS's trees", 0, 1)
        yield "icos", (icos := fit_icos(clean, training, options))
        unseen_by = [refit_icos(icos, clean, training, np.flatnonzero(halves != h), options) for h in (0, 1)]
        progress("Growing ICOS's trees", 1, 1)

    def sample(index: int) -> SampleSet:
        plan, rng, pool = plan_stream(labels, 2**32 + index), np.random.default_rng(index), np.arange(len(labels))
        if index % MIXED_EVERY == 0:
            pool = pool[np.isin(labels, rng.choice(labels, rng.integers(1, 3 + len(set(labels)) // 4)))]
        rows = np.resize(rng.permutation(pool), size)
        images = render(replace(plan, rows=rows, repeats=1, recipes=plan.recipes[:1] * size), clean.kept_images)
        (logits, taps), passed = GraphRunner(backend).infer(images), 0
        for half, icos in enumerate(unseen_by):
            if (own := halves[clean.kept_rows[rows]] == half).any():
                passed += int(np.sum(~icos.violations(images[own], logits[own], taps[own], ~own[own]).any(1)))
        right = logits.argmax(1) == labels[rows]
        return SampleSet(summarise(embed(taps, tables)), float(right.mean()), passed / size)

    sets = []
    for sample_set in in_order(sample, range(count), usable_cores()):
        sets.append(sample_set)
        progress("Inferring sample sets", len(sets), count)
    accuracy = np.array([sample_set.accuracy for sample_set in sets])
    if options.wants("icos"):
        yield margins_of("icos"), fit_margins(np.array([sample_set.icos for sample_set in sets]), accuracy, size)

    distance, numbers = fit_distance(embed(clean.outputs.taps, tables), tables.reference), np.arange(count)
    for name, fit in ("autoeval", fit_line), ("autoeval-network", fit_network):
        if options.wants(name):
            # One without each fold, then one with all.
            parts = (numbers[(numbers % MIXED_EVERY > 0) & (numbers % FOLDS != fold)] for fold in range(FOLDS + 1))
            fits = [fit(distance, [sets[number].summary for number in part], accuracy[part]) for part in parts]
            estimates = [fits[number % FOLDS].read(np.zeros(0), sets[number].summary) for number in numbers]
            yield name, fits[FOLDS]
            yield margins_of(name), fit_margins(np.array(estimates), accuracy, size)


def fit_margins(estimates: Array, accuracy: Array, set_frames: int) -> Margins:
    """Low, middling and high estimates each get their own margins, where there are sets enough."""
    rows = []
    for group in np.array_split(np.argsort(estimates), max(1, len(estimates) // SETS_A_MARGIN)):
        low, high = np.quantile(accuracy[group] - estimates[group], [0.05, 0.95], method="weibull")
        rows.append((estimates[group].mean(), max(0, -low), max(0, high)))
    middles, below, above = np.transpose(rows)
    return Margins(middles, below, above, set_frames)
