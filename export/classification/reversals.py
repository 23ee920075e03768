"""Measures how each reversal harms a classifier, and fits what the device needs to find it and to allow for it."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array, hstack
from sklearn.linear_model import LogisticRegression

from sightcheck.export.classification.class_tables import TableFitter
from sightcheck.export.classification.inference import LabelledOutputs, infer_reversed
from sightcheck.export.classification.replay import replay
from sightcheck.export.dataset import even_rows
from sightcheck.export.fitting.features import features_of
from sightcheck.export.fitting.judge import probabilities
from sightcheck.export.fitting.metaset import FOLDS
from sightcheck.export.options import Progress
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.judge import Judge, log_odds
from sightcheck.kernels.reversals import MOST_A_TEST, NO_REVERSALS, Reversals
from sightcheck.kernels.window import SHIFT_AXES
from sightcheck.runtime.backends.base import Backend, Outputs
from sightcheck.runtime.methods.calibrators import Temperature, confidence_of
from sightcheck.runtime.tasks.reversals import KINDS

META_FRAMES_AN_IMAGE = 50
LEAST_HARM = 0.02
HEAD_RIDGE = 0.1
"""As a multiple of a feature's mean variance."""
TRUST = 0.7
"""A test's evidence is discounted, since live frames are less like the calibration images than those are alike."""
DECISIVE_EVIDENCE, PRIOR_TESTS = -0.7, 2
"""A class is decisive if its true pictures give less on average, with so many typical tests counted in."""
ORDINARY_RESIDUAL = 2.0 * SHIFT_AXES
"""Twice the mean of clean frames."""
CLASS_SPREAD = 2.0
"""How far apart the classes' log odds are expected to lie under a reversal."""


class _View(NamedTuple):
    """The sampled images, as they are or under one reversal."""

    outputs: Outputs
    coordinates: Array
    """[images, axes]: the features along the fitter's main axes."""
    log_odds: Array
    """[images]: those of the model's confidence."""


def fit_reversals(
    backend: Backend, clean: LabelledOutputs, fitter: TableFitter, judge: Judge, meta_frames: int, progress: Progress
) -> tuple[Reversals, dict[str, float]]:
    """Also gives the accuracy under each harmful reversal, by its cause."""
    kept = np.random.default_rng(0).permutation(even_rows(len(clean.kept_rows), meta_frames // META_FRAMES_AN_IMAGE))
    rows, scaler = clean.kept_rows[kept], clean.features.scaler
    labels, folds = clean.labels[rows], fitter.folds[rows]

    def view(outputs: Outputs) -> _View:
        confidence = confidence_of(Temperature(fitter.temperature), outputs.logits)
        return _View(outputs, features_of(outputs.taps, scaler) @ fitter.axes, log_odds(confidence.astype(float)))

    upright = view(Outputs(*(array[rows] for array in clean.outputs)))
    views = list(map(view, infer_reversed(backend, clean, kept, progress)))
    fitted, accuracies = [], dict[str, float]()
    for place, (kind, own) in enumerate(zip(KINDS, views, strict=True)):
        right = own.outputs.logits.argmax(1) == labels
        if clean.right[rows].mean() - right.mean() < LEAST_HARM or len(set(folds)) < 2:
            continue
        on_axes = _fit_head(upright.coordinates, own.coordinates, fitter.covariance)
        head = np.append(fitter.axes @ on_axes[:-1], on_axes[-1]).astype(np.float32)
        test = _fit_test(upright, own, views[kind.undone_by], folds, fitter.covariance)
        readings, _ = replay(own.outputs, np.arange(len(rows)), folds, scaler, fitter.cross_fitted(0))
        odds = _fit_odds(probabilities(readings.signals, judge), readings.prediction, right, backend.classes)
        most_residual = ORDINARY_RESIDUAL if kind.eases_faults else np.inf
        fitted.append((place, head, *test, most_residual, *odds))
        accuracies[kind.cause] = min(accuracies.get(kind.cause, 1), float(right.mean()))
    return Reversals._make(map(np.array, zip(*fitted, strict=True))) if fitted else NO_REVERSALS, accuracies


def _fit_head(upright: Array, reversed: Array, edited_covariance: Array) -> Array:
    """A linear discriminant that shuns the directions in which edits move the features."""
    gap, centred = reversed.mean(0) - upright.mean(0), reversed - reversed.mean(0)
    covariance = (edited_covariance + centred.T @ centred / len(centred)) / 2
    ridge = np.eye(len(gap), dtype=np.float32) * (HEAD_RIDGE * covariance.diagonal().mean() + 1e-6)
    weights = solve(covariance + ridge, gap, assume_a="pos", check_finite=False)
    weights /= gap @ weights + 1e-9
    return np.append(weights, -upright.mean(0) @ weights)


def _fit_test(upright: _View, own: _View, opposite: _View, folds: Array, covariance: Array) -> tuple[Array, Array]:
    """The weights of a test, and the decisive classes. Turning back an upright picture gives the `opposite` view."""
    scores = np.zeros((3, len(folds)))
    for held in (folds == fold for fold in range(FOLDS)):
        head = _fit_head(upright.coordinates[~held], own.coordinates[~held], covariance)
        scores[:, held] = [view.coordinates[held] @ head[:-1] for view in (upright, own, opposite)]
    if_reversed = np.column_stack([scores[1] - scores[0], upright.log_odds - own.log_odds])
    if_upright = np.column_stack([scores[0] - scores[2], opposite.log_odds - upright.log_odds])
    model = LogisticRegression().fit(np.vstack([if_reversed, if_upright]), np.repeat([True, False], len(folds)))
    weights = TRUST * np.append(model.coef_, model.intercept_)

    evidence = (if_upright @ weights[:2] + weights[2]).clip(-MOST_A_TEST, MOST_A_TEST)
    predicted, classes = upright.outputs.logits.argmax(1), upright.outputs.logits.shape[1]
    sums = np.bincount(predicted, evidence, classes) + PRIOR_TESTS * evidence.mean()
    return weights, sums / (np.bincount(predicted, minlength=classes) + PRIOR_TESTS) < DECISIVE_EVIDENCE


def _fit_odds(probability: Array, prediction: Array, right: Array, classes: int) -> tuple[float, Array]:
    """The slope and the offsets. One frame of each outcome keeps them finite."""
    frames = np.arange(len(right))
    by_class = csr_array((np.full(len(right), CLASS_SPREAD), (frames, prediction)), shape=(len(right) + 2, classes))
    terms = hstack([csr_array(np.append(log_odds(probability), [0, 0])[:, None]), by_class], format="csr")
    model = LogisticRegression(max_iter=1000).fit(terms, np.append(right, [False, True]))
    return float(model.coef_[0, 0]), model.intercept_[0] + CLASS_SPREAD * model.coef_[0, 1:]
