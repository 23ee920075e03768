"""Fits the seven calibrators (Guo et al., 2017), and compares them on held-out folds."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaln, expit, log_softmax, logit, softmax
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from sightcheck.export.classification.checks import ENOUGH_ERRORS
from sightcheck.export.evaluation.calibration_metrics import BINS, reliability_bins
from sightcheck.export.fitting.temperature import fit_temperature
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.bundle.manifest import HeldOut
from sightcheck.runtime.methods.calibrators import (
    Binning,
    Calibrator,
    Isotonic,
    Platt,
    Scaling,
    Temperature,
    confidence_of,
    split_top,
)

MATRIX_AXES = 64
"""With more classes, the matrix mixes only this many main axes of the logits."""
PENALTY = 10.0
"""Holds vector and matrix scaling near the temperature, above all for classes with few images or none."""


def fit_scaling(logits: Array, labels: Array, most_axes: int, penalty: float = PENALTY) -> Scaling:
    (count, classes), temperature = logits.shape, fit_temperature(logits, labels)
    centred = (logits - logits.mean(1, keepdims=True, dtype=float)) / temperature
    spread, rows = centred.std() + 1e-9, np.arange(count)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -most_axes:] if most_axes else np.zeros((classes, 0))
    # Each kind of term has about unit size, so that one penalty suits all three.
    axes /= np.sqrt(((centred @ axes) ** 2).sum() / count) + 1e-9
    own, shared = centred / spread, np.column_stack([np.ones(count), centred @ axes])

    def loss(flat: Array) -> tuple[float, Array]:
        change = flat.reshape(-1, classes)
        log_shares = log_softmax(centred + own * change[0] + shared @ change[1:], axis=1)
        slopes = np.exp(log_shares)
        slopes[rows, labels] -= 1
        gradient = np.vstack([(own * slopes).sum(0), shared.T @ slopes]).ravel() + penalty * flat
        return penalty * flat @ flat / 2 - log_shares[rows, labels].sum(), gradient

    start = np.zeros((1 + shared.shape[1]) * classes)
    change = minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-7).x.reshape(-1, classes)
    return Scaling((1 + change[0] / spread) / temperature, change[1], axes / temperature, change[2:])


def fit_platt(odds: Array, right: Array) -> Platt:
    """Platt's smoothed targets keep the fit finite on a set without errors."""
    target = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))
    model, weights = LogisticRegression(tol=1e-8), 1e6 * np.append(target, 1 - target)  # these drown the penalty
    model.fit(np.tile(odds, 2)[:, None], np.repeat([1, 0], len(odds)), weights)
    return Platt(float(model.coef_.item()), float(model.intercept_.item()))


def _count(edges: Array, odds: Array, right: Array) -> tuple[Array, Array, Array]:
    """For each bin, its right and wrong predictions, and the confidence at its middle."""
    bins, ends = np.searchsorted(edges, odds), np.r_[0, expit(edges), 1]
    rights, wrongs = (np.bincount(bins, outcome, len(edges) + 1) for outcome in (right, ~right))
    return rights, wrongs, (ends[:-1] + ends[1:]) / 2


def fit_histogram(odds: Array, right: Array) -> Binning:
    edges = logit(np.arange(1, BINS) / BINS)
    rights, wrongs, middles = _count(edges, odds, right)
    return Binning(edges, np.divide(rights, rights + wrongs, out=middles, where=rights + wrongs > 0))


def fit_isotonic(odds: Array, right: Array) -> Isotonic:
    model = IsotonicRegression().fit(odds, right.astype(float))
    return Isotonic(model.X_thresholds_, model.y_thresholds_)


def fit_bbq(odds: Array, right: Array) -> Binning:
    """Equal-mass histograms of many sizes, averaged by their evidence (Naeini, Cooper and Hauskrecht, 2015)."""
    root, histograms, evidence = len(odds) ** (1 / 3), [], []
    for bins in range(max(1, int(root / 10)), min(int(10 * root), len(odds) // 2) + 1):
        edges = np.unique(np.quantile(odds, np.arange(1, bins) / bins))
        rights, wrongs, middles = _count(edges, odds, right)
        alpha, beta = (2 / len(middles) * share.clip(1e-6) for share in (middles, 1 - middles))
        histograms.append(Binning(edges, (rights + alpha) / (rights + wrongs + alpha + beta)))
        evidence.append(np.sum(betaln(rights + alpha, wrongs + beta) - betaln(alpha, beta)))
    edges = np.unique(np.concatenate([histogram.edges for histogram in histograms]))
    levels = softmax(evidence) @ [histogram.at(np.append(edges, np.inf)) for histogram in histograms]
    return Binning(edges, levels.clip(0, 1))


def _binary(fit: Callable[[Array, Array], Calibrator], logits: Array, labels: Array) -> Calibrator:
    return fit(split_top(logits)[0], logits.argmax(1) == labels)


FITS: dict[str, Callable[[Array, Array], Calibrator]] = {
    "temperature": lambda logits, labels: Temperature(fit_temperature(logits, labels)),
    "vector": partial(fit_scaling, most_axes=0),
    "matrix": partial(fit_scaling, most_axes=MATRIX_AXES),
    "platt": partial(_binary, fit_platt),
    "histogram": partial(_binary, fit_histogram),
    "isotonic": partial(_binary, fit_isotonic),
    "bbq": partial(_binary, fit_bbq),
}


def held_out(name: str, logits: Array, labels: Array, folds: Array) -> HeldOut:
    confidence, right = np.empty(len(labels)), logits.argmax(1) == labels
    for fold in np.unique(folds):
        fit = folds != fold
        calibrator = Temperature(1) if name == "raw" else FITS[name](logits[fit], labels[fit])
        confidence[~fit] = confidence_of(calibrator, logits[~fit])
    return HeldOut(ece=reliability_bins(confidence, right).ece, brier=float(np.mean((confidence - right) ** 2)))


def best_calibrator(results: dict[str, HeldOut], errors: int) -> str:
    """The best by Brier score, since a constant confidence has a perfect ECE. Without errors the boldest would win."""
    return min(FITS, key=lambda name: results[name].brier) if errors >= ENOUGH_ERRORS else "temperature"
