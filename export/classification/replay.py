"""Replays cached outputs through the oracle's own scene and signal kernels, with cross-fitted tables."""

from collections.abc import Iterator
from functools import partial
from operator import add

import numpy as np
from threadpoolctl import threadpool_limits

from sightcheck.export.classification.class_tables import TableFitter
from sightcheck.export.classification.inference import LabelledOutputs, MetaSet
from sightcheck.export.fitting.judge import ReplayedStream
from sightcheck.export.fitting.near_duplicates import effective_count
from sightcheck.export.options import Progress
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.context import ClassTables, empty_context
from sightcheck.kernels.scenes import POSITION_COLUMNS, SCENE, FeatureScaler, assign_scenes, no_scenes
from sightcheck.kernels.signals import Readings, empty_readings, read_frames
from sightcheck.runtime.backends.base import Outputs
from sightcheck.runtime.common.threads import in_order, usable_cores

MAX_FITTERS = 4
"""Each holds two sets of tables, which are large for many classes."""


def replay(
    outputs: Outputs, frames: Array, folds: Array, scaler: FeatureScaler, tables: list[ClassTables]
) -> tuple[Readings, Array]:
    """One stream's readings, and its [frames, POSITION_COLUMNS]. Each frame is read with the tables of its fold."""
    logits, taps, image_stats = (array[frames] for array in outputs)
    features, positions = np.empty_like(taps), np.empty((len(frames), POSITION_COLUMNS), np.int64)
    assign_scenes(taps, image_stats, scaler, no_scenes(scaler), features, positions)
    context, readings = empty_context(tables[0]), empty_readings(len(frames), features.shape[1])
    for frame, fold in enumerate(folds.tolist()):
        row = slice(frame, frame + 1)
        reading = Readings(*(array[row] for array in readings))
        read_frames(logits[row], features[row], positions[row], tables[fold], context, reading)
    return readings, positions


def _cross_fits(fitter: TableFitter, all_groups: list[int]) -> Iterator[tuple[int, list[ClassTables]]]:
    """The fits run on a thread each. NumPy and SciPy each have a BLAS, whose idle threads spin against the other's."""
    with threadpool_limits(1):
        fits = in_order(fitter.cross_fitted, all_groups, min(usable_cores(), MAX_FITTERS))
        yield from zip(all_groups, fits, strict=True)


def replay_metaset(
    clean: LabelledOutputs, meta: MetaSet, fitter: TableFitter, progress: Progress
) -> list[ReplayedStream]:
    replayed, scaler = [], clean.features.scaler
    for groups, tables in _cross_fits(fitter, sorted({stream.groups for stream in meta.streams})):
        for index, (stream, span) in enumerate(zip(meta.streams, meta.spans, strict=True)):
            if stream.groups != groups:
                continue
            # A third of the streams are read from a cold start. The others go round twice, to have a full context.
            length = stream.frames
            frames = np.tile(np.arange(span.start, span.stop), 2 if index % 3 else 1)
            readings, positions = replay(meta.outputs, frames, fitter.folds[meta.rows[frames]], scaler, tables)
            # A class of few images goes round again. Their views share one luck, which is no bias of the judge.
            scenes = positions[:length, SCENE], clean.scenes[meta.rows[span]]
            replayed.append(
                ReplayedStream(
                    signals=readings.signals[-length:],
                    right=readings.prediction[-length:] == clean.labels[meta.rows[span]],
                    confidence_gap=partial(add, -float(readings.confidence.mean())),
                    residual=readings.residual.mean(0),
                    class_shares=np.bincount(readings.prediction, minlength=len(tables[0].prior)) / len(frames),
                    effective_frames=min(map(effective_count, scenes)),
                    groups=groups,
                    main_group=stream.main_group,
                )
            )
            progress("Replaying them through the oracle", len(replayed), len(meta.streams))
    return replayed
