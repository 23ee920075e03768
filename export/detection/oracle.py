"""Fits a detector's oracle on the meta-set, and measures its error on edit families that it was fitted without."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from sightcheck.export.detection.ghosts import find_ghosts
from sightcheck.export.detection.inference import MarkedFrame
from sightcheck.export.detection.survival import SurvivalSample, fit_survival
from sightcheck.export.fitting.judge import TAILS, ReplayedStream, fit_judge, probabilities
from sightcheck.export.fitting.metaset import FOLDS, GROUPS, StreamPlan
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.box_counts import Survival
from sightcheck.kernels.box_signals import (
    BOX_SIGNALS,
    CONTEXT_SIGNALS,
    CONTEXT_SUMS,
    CUBES,
    SQUARES,
    follow_context,
    read_boxes,
)
from sightcheck.kernels.boxes import SCORE
from sightcheck.kernels.judge import Judge
from sightcheck.kernels.links import REPEATS, link_boxes, no_links
from sightcheck.kernels.pictures import THUMBNAIL
from sightcheck.runtime.tasks.detection.figures import F1, SCATTER, ratios_of, spread_of

JUDGED_BOXES = 200
"""The judge is fitted on at most so many of a stream's boxes."""
REAL_FAULTS = 0.7, 1.5, 0.7
"""For each figure, its variance under faults such as mist and dirt, against that under edits that were left out."""
UNSEEN_PENALTY, SMALL_ERROR = 0.1, 0.05


class MarkedStream(NamedTuple):
    plan: StreamPlan
    fold: int
    frames: list[MarkedFrame]


class BoxOracle(NamedTuple):
    survival: Survival
    usual_context: Array
    ghosts: Array
    judge: Judge
    unseen: Judge
    bias_variance: Array
    left_out_error: float


def true_counts(frames: Sequence[MarkedFrame], threshold: float) -> Array:
    """[frames, 3]: the boxes that were reported and count, the right ones, and the objects that were missed."""
    marks = [frame.marks[frame.boxes[:, SCORE] >= threshold] for frame in frames]
    counts = np.array(
        [(np.isfinite(own).sum(), np.nansum(own), len(frame.objects)) for own, frame in zip(marks, frames, strict=True)]
    )
    return np.asarray(counts - np.outer(counts[:, 1], [0, 0, 1]))


def count_distinct(frames: Sequence[MarkedFrame]) -> float:
    """How many independent objects those of the frames count as. In a video, the right boxes show how they repeat."""
    links, pairs = no_links(), [np.ones(1)]
    for frame in frames:
        link_boxes(right := frame.boxes[frame.marks == 1], frame.image_stats[THUMBNAIL:], links)
        pairs.append(2 * links.rows[: len(right), REPEATS] - 1)
    return max(1.0, sum(len(frame.objects) for frame in frames) / float(np.concatenate(pairs).mean()))


@dataclass(frozen=True)
class _Replay:
    """A stream as the oracle reads it. The first four arrays have a row for each box that counts."""

    signals: Array
    context: Array
    is_right: Array
    is_reported: Array
    counts: Array
    """[3]: the stream's true sums."""
    plan: StreamPlan


def fit_oracle(streams: list[MarkedStream], clean: list[MarkedFrame], folds: Array, threshold: float) -> BoxOracle:
    """Each plan's rows count through the `clean` frames, and `folds` has an entry for each of those."""
    counts, scores = true_counts(clean, threshold), np.concatenate([frame.boxes[:, SCORE] for frame in clean])
    recalls, usual = counts[:, 1] / np.maximum(counts[:, 1:].sum(1), 1), np.zeros(CONTEXT_SUMS)
    usual[SQUARES], usual[CUBES] = np.sum(scores**2) / len(clean), np.sum(scores**3) / len(clean)
    samples = []
    for plan, fold, frames in streams:
        own = true_counts(frames, threshold)
        survival = min(1.0, (own[:, 1].sum() + 0.01) / (own[:, 1:].sum(1) @ recalls[plan.rows] + 0.01))
        samples.append(
            SurvivalSample(np.stack([frame.taps for frame in frames]), survival, fold, plan.groups, plan.main_group)
        )
    head, odds = fit_survival(samples)
    ghosts = [find_ghosts(list(compress(clean, folds != fold))) for fold in range(FOLDS)]
    replays = [_replay(each, own, ghosts[each.fold], usual, threshold) for each, own in zip(streams, odds, strict=True)]
    replays = [replay for replay in replays if len(replay.signals) and replay.counts[1:].any()]
    return BoxOracle(head, usual, find_ghosts(clean), *_fit(replays), *_measure_bias(replays))


def _replay(stream: MarkedStream, all_odds: Array, ghosts: Array, usual: Array, threshold: float) -> _Replay:
    """The frames are unrelated, so no box continues another."""
    context, around, links = np.zeros(CONTEXT_SUMS), np.zeros(CONTEXT_SIGNALS, np.float32), no_links().rows
    links[:, REPEATS], parts = 1, []
    for frame, odds in zip(stream.frames, all_odds, strict=True):
        signals, counted = np.empty((len(frame.boxes), BOX_SIGNALS), np.float32), np.isfinite(frame.marks)
        follow_context(frame.boxes, links, odds, usual, context, around)
        read_boxes(frame.boxes, threshold, ghosts, around, signals)
        whole = signals, np.tile(around, (len(signals), 1)), frame.marks > 0, frame.boxes[:, SCORE] >= threshold
        parts.append([part[counted] for part in whole])
    signals, contexts, is_right, is_reported = map(np.concatenate, zip(*parts, strict=True))
    return _Replay(signals, contexts, is_right, is_reported, true_counts(stream.frames, threshold).sum(0), stream.plan)


def _fit(replays: list[_Replay]) -> tuple[Judge, Judge]:
    judge = fit_judge([_for_judge(replay) for replay in replays], gates=[0])
    return judge, _fit_unseen(replays, [probabilities(replay.signals, judge) for replay in replays])


def _for_judge(replay: _Replay) -> ReplayedStream:
    rows = np.random.default_rng(replay.plan.seed).permutation(len(replay.signals))[:JUDGED_BOXES]
    nothing = np.zeros(0)
    return ReplayedStream(replay.signals[rows], replay.is_right[rows], float, nothing, nothing, len(rows), 0, None)


def _fit_unseen(replays: list[_Replay], chances: list[Array]) -> Judge:
    """Fitted so that the streams' recalls are near the truth. Nothing marks the place of an object without a box."""
    context, chance = np.concatenate([replay.context for replay in replays]), np.concatenate(chances)
    owners = np.repeat(np.arange(len(replays)), list(map(len, chances)))
    centre, scale = context.mean(0, dtype=float), context.std(0, dtype=float) + 1e-6
    bounds = np.quantile(context, [0.0005, 0.9995], axis=0) + np.outer([-0.5, 0.5], scale)
    terms = np.column_stack([(context - centre) / scale, np.ones(len(context))])
    right = np.bincount(owners, chance * np.concatenate([replay.is_reported for replay in replays]))
    recalls = np.array([ratios_of(*replay.counts)[2] for replay in replays])
    sway = np.sqrt([replay.counts[1:].sum() for replay in replays])
    sway /= sway.mean()

    def loss(weights: Array) -> tuple[float, Array]:
        unseen = chance * np.exp(np.minimum(terms @ weights, 20))
        objects = np.bincount(owners, chance + unseen) + 1e-6
        errors = np.hypot(misses := right / objects - recalls, SMALL_ERROR)
        slopes, shrunk = -sway * misses / errors * right / objects**2, np.append(weights[:-1], 0)
        gradient = terms.T @ (slopes[owners] * unseen) + 2 * UNSEEN_PENALTY * shrunk
        return sway @ errors + UNSEEN_PENALTY * shrunk @ shrunk, gradient

    weights = minimize(loss, np.append(np.zeros(CONTEXT_SIGNALS), -1), jac=True, method="L-BFGS-B").x
    return Judge(centre, scale, bounds, weights[None, :-1], float(weights[-1]))


def _measure_bias(replays: list[_Replay]) -> tuple[Array, float]:
    """For each figure, the variance that sampling does not explain. Then the mean error of F1 that this gives."""
    records = []
    for group in range(GROUPS):
        judge, unseen = _fit([replay for replay in replays if not replay.plan.groups >> group & 1])
        for replay in (replay for replay in replays if replay.plan.main_group == group):
            chance = probabilities(replay.signals, judge)
            right = chance[replay.is_reported].sum()
            objects = np.sum(chance / (1 - probabilities(replay.context, unseen)))
            counts = objects, replay.counts[0], objects
            records.append((ratios_of(replay.counts[0], right, objects - right), ratios_of(*replay.counts), counts))
    values, truths, counts = np.moveaxis(np.array(records), 1, 0)
    spreads, levels = spread_of(values), np.geomspace(0.002, 0.2, 60)
    variances = spreads * (SCATTER / np.maximum(counts, 1) + levels[:, None, None])
    losses = (np.log(variances) + (TAILS + 1) * np.log1p((values - truths) ** 2 / variances / TAILS)) * (counts > 0)
    bias = levels[losses.sum(1).argmin(0)]
    return bias * REAL_FAULTS, float(np.sqrt(bias[F1] * np.asarray(spreads)[:, F1]).mean() * math.sqrt(2 / math.pi))
