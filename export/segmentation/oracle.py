"""Fits a segmenter's oracle. Each stream is replayed with a second opinion that saw neither its fold nor its edit."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit
from scipy.stats import chi2, sem
from scipy.stats import t as student

from sightcheck.export.fitting.judge import LeftOut, ReplayedStream, fit_judge, probabilities
from sightcheck.export.fitting.metaset import FOLDS, StreamPlan
from sightcheck.export.options import Progress
from sightcheck.export.segmentation.inference import FrameSample
from sightcheck.export.segmentation.label_maps import IGNORED
from sightcheck.export.segmentation.metaset import STREAM_FRAMES
from sightcheck.export.segmentation.network import NetworkTrainer
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.cells import FEATURES, Network
from sightcheck.kernels.judge import Judge
from sightcheck.kernels.points import PER_SIDE, SIGNALS, ClassStatistics, measure_residuals
from sightcheck.runtime.common.threads import in_order, usable_cores
from sightcheck.runtime.tasks.segmentation.scorer import PointReader

KEPT_POINTS, FITTED_POINTS = 600, 60
"""How many points of each frame are replayed, and how many the judge is fitted on."""
UNEDITED = StreamPlan(np.zeros(0, np.intp), 1, (), [], 0)


def fit_class_statistics(frames: list[FrameSample], pixels_by_class: Array) -> ClassStatistics:
    classes = len(pixels_by_class)
    cells = np.concatenate([frame.cells.reshape(FEATURES + 1, -1).T for frame in frames], dtype=np.float32)
    predicted = np.concatenate([frame.points.classes[::PER_SIDE, ::PER_SIDE].ravel() for frame in frames])
    sums = np.column_stack([np.bincount(predicted, feature, classes) for feature in cells.T])
    means = ((sums + cells.mean(0)) / (np.bincount(predicted, minlength=classes)[:, None] + 1)).astype(np.float32)
    return ClassStatistics(
        pixels_by_class / pixels_by_class.sum(), means, 1 / ((cells - means[predicted]).std(0) + 1e-3)
    )


def residuals_of(frames: list[FrameSample], statistics: ClassStatistics) -> tuple[Array, Array]:
    """The frames' residuals, [frames, FEATURES + 1], and their cells' distances, [frames, rows, columns]."""
    residuals = np.empty((len(frames), FEATURES + 1), np.float32)
    distances = np.empty((len(frames), *frames[0].cells.shape[1:]), np.float32)
    for frame, residual, distance in zip(frames, residuals, distances, strict=True):
        measure_residuals(frame.cells.astype(np.float32), frame.points.classes, statistics, residual, distance)
    return residuals, distances


def _replay(
    frames: list[FrameSample], statistics: ClassStatistics, network: Network, stream: StreamPlan = UNEDITED
) -> ReplayedStream:
    reader, rng = PointReader(frames[0].cells.shape, statistics), np.random.default_rng(stream.seed)
    signals, right, residuals, confidence_gap = [], [], [], 0.0
    for frame in frames:
        reader.read(frame.cells.astype(np.float32), frame.points, network)
        kept = np.resize(rng.permutation(np.flatnonzero(frame.truth != IGNORED)), KEPT_POINTS)
        signals.append(reader.signals[kept])
        right.append((frame.truth == frame.points.classes).ravel()[kept])
        residuals.append(reader.residual.copy())
        confidence_gap += reader.confidence_gap / len(frames)
    return ReplayedStream(
        signals=np.concatenate(signals),
        right=np.array(right),
        confidence_gap=lambda _: confidence_gap,
        residual=np.mean(residuals, axis=0),
        class_shares=np.mean([frame.points.shares for frame in frames], axis=0),
        effective_frames=len(frames),
        groups=stream.groups,
        main_group=stream.main_group,
    )


def replay_metaset(
    streams: list[StreamPlan],
    samples: list[list[FrameSample]],
    folds: Array,
    clean: list[list[FrameSample]],
    statistics: ClassStatistics,
    progress: Progress,
) -> tuple[list[ReplayedStream], list[ReplayedStream], Network]:
    """The replays of the streams and of the `clean` folds, and the network that was trained on everything.

    `folds` has an entry for each frame of `samples`.
    """
    owners = np.repeat(np.arange(len(streams)), list(map(len, samples)))
    trainer = NetworkTrainer([frame for frames in samples for frame in frames], len(statistics.prior))
    groups = np.array([stream.groups for stream in streams])[owners]
    alike: dict[tuple[int, int], list[int]] = {(fold, 0): [] for fold in range(FOLDS)}
    for index, first in zip(*np.unique(owners, return_index=True), strict=True):
        main = streams[index].main_group
        alike.setdefault((folds[first], 0 if main is None else 1 << main), []).append(index)

    def replay_without(key: tuple[int, int]) -> tuple[list[ReplayedStream], list[ReplayedStream]]:
        fold, group = key
        network = trainer.train(np.flatnonzero((folds != fold) & (groups & group == 0)))
        own = [] if group else [_replay(clean[fold], statistics, network)]
        return [_replay(samples[index], statistics, network, streams[index]) for index in alike[key]], own

    replays, clean_folds = [], []
    for edited, unedited in in_order(replay_without, alike, usable_cores()):
        replays += edited
        clean_folds += unedited
        progress("Replaying them through the oracle", len(replays), len(streams))
    return replays, clean_folds, trainer.train(np.arange(len(owners)))


def fit_point_judge(streams: list[ReplayedStream]) -> Judge:
    """The judge has no gates, which did not help on left-out edits."""
    thinned = (
        (stream, stream.signals.reshape(-1, KEPT_POINTS, SIGNALS)[:, :FITTED_POINTS].reshape(-1, SIGNALS))
        for stream in streams
    )
    return fit_judge(
        [replace(s, signals=signals, right=s.right[:, :FITTED_POINTS]) for s, signals in thinned], gates=()
    )


def measure_scatter(left_out: list[LeftOut]) -> float:
    """The scatter is how the misses vary within the median stream. What a whole stream shares is bias."""
    whole = [stream for stream in left_out if len(stream.truth) == STREAM_FRAMES]
    ratios = [np.var(stream.probability - stream.truth) * STREAM_FRAMES / stream.variance for stream in whole]
    return float(np.clip(np.median(ratios) / chi2.median(STREAM_FRAMES - 1), 1e-3, 1))


def fit_anchor(folds: list[ReplayedStream], close: Array, judge: Judge) -> float:
    """Removes as much of the miss on clean frames as the folds agree on. `close` has each frame's closeness.

    A model can be far better on clean frames than its second opinion is, and the few in the meta-set do not teach that.
    """
    scores = [logit(probabilities(fold.signals, judge).clip(1e-6, 1 - 1e-6)) for fold in folds]
    misses = [expit(score).mean() - fold.right.mean() for score, fold in zip(scores, folds, strict=True)]
    sampling_error = student.ppf(0.95, len(folds) - 1) * sem(misses)
    excess = np.mean(misses) - np.clip(np.mean(misses), -sampling_error, sampling_error)
    log_odds, anchors = np.concatenate(scores).reshape(len(close), -1), np.linspace(-6, 6, 49)
    means = [expit(log_odds + anchor * close[:, None]).mean() for anchor in anchors]
    return float(np.interp(expit(log_odds).mean() - excess, means, anchors))
