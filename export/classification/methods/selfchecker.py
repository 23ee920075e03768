"""Fits SelfChecker: densities from the training images, and the layers to ask from the calibration images."""

from itertools import pairwise, product

import numpy as np
from scipy.linalg import eigh

from sightcheck.export.classification.inference import LabelledOutputs
from sightcheck.export.dataset import even_rows
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.methods.selfchecker import Densities, SelfChecker, alarms

MAX_POINTS, DIMENSIONS = 5000, 64
MIN_ERRORS = 5
"""A predicted class with fewer errors takes the layers that do best over all classes."""


def fit_densities(taps: Array, labels: Array, widths: list[int]) -> Densities:
    """`labels` are sorted. Classes share one kernel shape, since most have fewer images than a layer has channels."""
    classes, starts, sizes = np.unique(labels, return_index=True, return_counts=True)
    centred = taps - taps.mean(0, dtype=float)
    within = centred - np.repeat(np.add.reduceat(centred, starts) / sizes[:, None], sizes, axis=0)
    axes = np.zeros((len(widths), taps.shape[1], DIMENSIONS), np.float32)
    for layer, (first, end) in enumerate(pairwise(np.cumsum([0, *widths]))):
        variances, main = eigh(centred[:, first:end].T @ centred[:, first:end] / len(taps))
        varying = np.flatnonzero(variances > 1e-5 * variances[-1] + 1e-20)[-DIMENSIONS:]
        spread = within[:, first:end] @ main[:, varying]
        shape = spread.T @ spread / len(taps) + 0.05 * np.diag(variances[varying])
        bandwidth = sizes.mean() ** (-1 / (len(varying) + 4))  # Scott's rule
        axes[layer, first:end, : len(varying)] = (
            main[:, varying] @ np.linalg.inv(np.linalg.cholesky(shape)).T / bandwidth
        )
    points = np.ascontiguousarray((centred.astype(np.float32) @ axes).transpose(0, 2, 1))
    return Densities(taps.mean(0), axes, points, (points**2).sum(1), classes, starts)


def fit_selfchecker(clean: LabelledOutputs, training: LabelledOutputs, widths: list[int]) -> SelfChecker:
    rows = np.argsort(training.labels, kind="stable")[even_rows(len(training.labels), MAX_POINTS)]
    densities = fit_densities(training.outputs.taps[rows], training.labels[rows], widths)
    if training is not clean:
        rows = even_rows(len(clean.labels), MAX_POINTS)
    parts = np.array_split(np.arange(len(rows)), 1 + len(rows) // 256)
    scenes, taps = clean.scenes[rows], clean.outputs.taps[rows]
    votes = np.vstack(
        [densities.votes(taps[p], scenes[p, None] == scenes if training is clean else None) for p in parts]
    )

    prediction, wrong = clean.outputs.logits[rows].argmax(1), ~clean.right[rows]
    subsets = np.array(list(product([True, False], repeat=len(widths)))[:-1])
    raised = alarms(votes != prediction[:, None], subsets[:, None])

    def best_subset(frames: Array) -> Array:
        found, false = ((raised[:, frames] & outcome[frames]).sum(1) for outcome in (wrong, ~wrong))
        return np.asarray(subsets[np.argmax((2 * found + 1e-3) / (found + false + wrong[frames].sum() + 1e-3))])  # F1

    chosen = np.zeros((clean.outputs.logits.shape[1], len(widths)), bool)
    chosen[densities.classes] = best_subset(np.isin(prediction, densities.classes))
    for index in np.intersect1d(np.flatnonzero(np.bincount(prediction, wrong) >= MIN_ERRORS), densities.classes):
        chosen[index] = best_subset(prediction == index)
    return SelfChecker(densities, chosen, (votes == clean.labels[rows, None]).mean(0))
