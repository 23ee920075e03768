"""Fits the judge, then measures its error on edit families that it was fitted without."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.stats import t as student
from sklearn.linear_model import LogisticRegression

from sightcheck.export.fitting.metaset import GROUPS
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.judge import GATES, Judge, judge_frames
from sightcheck.kernels.window import Axes
from sightcheck.runtime.common.wilson import NORMAL_90
from sightcheck.runtime.stats.interval import bias_terms
from sightcheck.runtime.stats.shift import Reference, mix_change, shift_size
from sightcheck.runtime.stats.window_limits import DEFAULT_FRAMES

PENALTY = 40.0
HALVING_SURPRISE = 5.0
"""A stream whose square miss is so many times what chance gives counts for half."""
TAILS = 6
"""Degrees of freedom of the Student distribution fitted to the misses: most streams fare well, and a few badly."""


@dataclass(frozen=True)
class ReplayedStream:
    """One stream of the meta-set, as the oracle read it."""

    signals: Array
    """[answers, signals]."""
    right: Array
    """[frames], or [frames, answers a frame]."""
    confidence_gap: Callable[[float], float]
    """Takes the stream's mean probability."""
    residual: Array
    class_shares: Array
    """[features] and [classes]: means over the stream."""
    effective_frames: float
    groups: int
    main_group: int | None
    weight: float = 1.0


def fit_judge(streams: list[ReplayedStream], gates: Sequence[int] = range(GATES), penalty: float = PENALTY) -> Judge:
    signals = np.concatenate([stream.signals for stream in streams])
    right = np.concatenate([stream.right.ravel() for stream in streams])
    centre, scale = signals.mean(0, dtype=float), signals.std(0, dtype=float) + 1e-6
    bounds = np.quantile(signals, [0.0005, 0.9995], axis=0) + np.outer([-0.5, 0.5], scale)
    scores = (signals.clip(*bounds) - centre) / scale
    terms = np.hstack([scores, *(scores * np.tanh(scores[:, [gate]]) for gate in gates)])
    # A repeated frame teaches less than a new one.
    sizes = [stream.right.size for stream in streams]
    weights = np.repeat([s.weight * math.sqrt(s.effective_frames / s.right.size) for s in streams], sizes)
    # One ordinary frame of each outcome keeps the fit finite for a model that no edit fools.
    terms, right = np.vstack([terms, np.zeros_like(terms[:2])]), np.append(right, [False, True])
    # The weights carry the penalty, since its own parameter has another name from scikit-learn 1.10 on.
    model = LogisticRegression(solver="newton-cholesky").fit(terms, right, np.append(weights, [1, 1]) / penalty)
    coefficients = model.coef_.reshape(1 + len(gates), -1)
    return Judge(centre, scale, bounds, coefficients, float(model.intercept_[0]), np.array(gates, np.int64))


def probabilities(signals: Array, judge: Judge) -> Array:
    probability = np.empty(len(signals))
    judge_frames(signals, judge, probability, np.empty(len(signals), bool))
    return probability


def discount_outliers(
    streams: list[ReplayedStream], fit: Callable[[list[ReplayedStream]], Judge]
) -> list[ReplayedStream]:
    """A stream of few classes can be all right or all wrong by one stroke of luck, and must not sway the fit."""

    def weight(stream: ReplayedStream, judge: Judge) -> float:
        probability = probabilities(stream.signals, judge)
        surprise = (stream.right.sum() - probability.sum()) ** 2 / (probability @ (1 - probability) + 0.5)
        return float(1 / (1 + surprise / HALVING_SURPRISE))

    for _ in range(2):
        judge = fit(streams)
        streams = [replace(stream, weight=weight(stream, judge)) for stream in streams]
    return streams


class LeftOut(NamedTuple):
    """A stream as judged by a fit without its main edit. The arrays have one entry a frame."""

    stream: ReplayedStream
    probability: Array
    truth: Array

    @property
    def variance(self) -> float:
        return float(np.mean(self.probability * (1 - self.probability)))


def leave_out(streams: list[ReplayedStream], fit: Callable[[list[ReplayedStream]], Judge]) -> list[LeftOut]:
    left_out = []
    for group in range(GROUPS):
        judge = fit([stream for stream in streams if not stream.groups >> group & 1])
        for stream in (stream for stream in streams if stream.main_group == group):
            both = probabilities(stream.signals, judge), stream.right
            left_out.append(LeftOut(stream, *(values.reshape(len(stream.right), -1).mean(1) for values in both)))
    return left_out


def fit_bias(left_out: list[LeftOut], scatter: float, axes: Axes, reference: Reference) -> tuple[Array, float]:
    """The weights of `bias_terms`, and the mean error to expect of a window of the default length."""
    records = []
    for judged in left_out:
        stream, mean = judged.stream, float(judged.probability.mean())
        shift = shift_size(axes.shift @ stream.residual, stream.effective_frames)
        mix = mix_change(stream.class_shares, reference, stream.effective_frames / scatter)
        terms = bias_terms(judged.variance, stream.confidence_gap(mean), shift, mix)
        records.append((mean - judged.truth.mean(), scatter * judged.variance, stream.effective_frames, terms))
    miss, variances, frames, all_terms = map(np.array, zip(*records, strict=True))

    def loss(log_weights: Array) -> float:
        variance = (variances + 1e-3 * scatter) / frames + all_terms @ np.exp(log_weights)
        return float(np.mean(np.log(variance) + (TAILS + 1) * np.log1p(miss**2 / variance / TAILS)))

    count = all_terms.shape[1]
    weights = np.exp(minimize(loss, np.full(count, -3.0), bounds=[(-6 + math.log(scatter), 2)] * count).x)
    weights *= (student.ppf(0.95, TAILS) / NORMAL_90) ** 2  # so that a normal interval has the same reach
    mean_error = np.mean(np.sqrt(variances / DEFAULT_FRAMES + all_terms @ weights)) * math.sqrt(2 / math.pi)
    return weights, float(mean_error)
