"""Replays cached outputs through the oracle's own scene and signal kernels, with cross-fitted tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np
from threadpoolctl import threadpool_limits

from sightcheck.export.class_tables import TableFitter
from sightcheck.export.inference import Labelled, MetaSet, Progress
from sightcheck.kernels.compiler import Array
from sightcheck.kernels.context import ClassTables, empty_context
from sightcheck.kernels.scenes import PLACE_COLUMNS, SCENE, Standard, no_scenes, place_frames
from sightcheck.kernels.signals import Readings, empty_readings, read_frames
from sightcheck.runtime.backend import Outputs, usable_cores
from sightcheck.runtime.batch import in_order

MAX_FITTERS = 4
"""Each holds two sets of tables, which are large for many classes."""


@dataclass(frozen=True)
class Replayed:
    """One stream of the meta-set."""

    signals: Array
    right: Array
    """One row a frame. A segmenter's has an entry for each of the frame's rows of signals."""
    unease: Callable[[float], float]
    """From the stream's mean probability."""
    residual: Array
    class_shares: Array
    """These two are means over the stream."""
    effective_frames: float
    groups: int
    main_group: int | None


def replay(
    outputs: Outputs, frames: Array, folds: Array, standard: Standard, tables: list[ClassTables]
) -> tuple[Readings, Array]:
    """Readings and places for one stream. Each frame is read with the tables of its fold."""
    logits, taps, looks = (array[frames] for array in outputs)
    features, places = np.empty_like(taps), np.empty((len(frames), PLACE_COLUMNS), np.int64)
    place_frames(taps, looks, standard, no_scenes(standard), features, places)
    context, readings = empty_context(tables[0]), empty_readings(len(frames), features.shape[1])
    for frame, fold in enumerate(folds.tolist()):
        row = slice(frame, frame + 1)
        reading = Readings(*(array[row] for array in readings))
        read_frames(logits[row], features[row], places[row], tables[fold], context, reading)
    return readings, places


def _cross_fits(fitter: TableFitter, all_groups: list[int]) -> Iterator[tuple[int, list[ClassTables]]]:
    """Side by side, on a thread each. NumPy and SciPy each have a BLAS, whose idle threads spin against the other's."""
    with threadpool_limits(1):
        fits = in_order(fitter.cross_fitted, all_groups, min(usable_cores(), MAX_FITTERS))
        yield from zip(all_groups, fits, strict=True)


def replay_metaset(
    clean: Labelled, meta: MetaSet, standard: Standard, fitter: TableFitter, progress: Progress
) -> list[Replayed]:
    replayed = []
    for groups, tables in _cross_fits(fitter, sorted({stream.groups for stream in meta.streams})):
        for index, (stream, span) in enumerate(zip(meta.streams, meta.spans, strict=True)):
            if stream.groups != groups:
                continue
            # A third of the streams are read from a cold start. The others go round twice, to have a full context.
            length = stream.frames
            frames = np.tile(np.arange(span.start, span.stop), 2 if index % 3 else 1)
            readings, places = replay(meta.outputs, frames, fitter.folds[meta.rows[frames]], standard, tables)
            replayed.append(
                Replayed(
                    signals=readings.signals[-length:],
                    right=readings.prediction[-length:] == clean.labels[meta.rows[span]],
                    unease=partial(add, -float(readings.confidence.mean())),
                    residual=readings.residual.mean(0),
                    class_shares=np.bincount(readings.prediction, minlength=len(tables[0].prior)) / len(frames),
                    effective_frames=length**2 / float((np.bincount(places[:length, SCENE]) ** 2).sum()),
                    groups=groups,
                    main_group=stream.main_group,
                )
            )
            progress("Replaying them through the oracle", len(replayed), len(meta.streams))
    return replayed
