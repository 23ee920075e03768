"""Scores a segmenter's frames: from a graph's outputs to the share of pixels that are right, class by class."""

from functools import lru_cache
from typing import ClassVar, NamedTuple, cast

import numpy as np

from sightcheck.kernels import invariants
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.cells import FEATURES, INPUTS, Network, describe_cells, give_opinions
from sightcheck.kernels.judge import Judge, judge_frames
from sightcheck.kernels.maps import CONFIDENCE, PIXELS, Upsampling
from sightcheck.kernels.points import (
    OPINION_CONFIDENCE,
    PER_SIDE,
    SIGNALS,
    ClassStatistics,
    Points,
    measure_residuals,
    read_points,
    share_out,
)
from sightcheck.kernels.temperatures import Temperatures
from sightcheck.kernels.window import MISSED, RIGHT, Amounts
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.tasks.base import Scoring, ScoringSteps
from sightcheck.runtime.tasks.segmentation.map_maker import Segmented
from sightcheck.runtime.tasks.segmentation.pixel_maps import PixelMaps

FORBIDDEN_SHARE = 0.01
"""A frame breaks an allowed-class rule with this share of its pixels. Stray ones are merely wrong."""


class Calibrators(NamedTuple):
    temperature: Temperatures
    clusters: Temperatures
    local: Temperatures


class SegmenterTables(NamedTuple):
    calibrators: Calibrators
    upsampling: Upsampling
    usual: ClassStatistics
    network: Network
    rare_cell: float
    rare_frame: float
    """The distances that one clean cell, and one clean frame, in a hundred exceed."""
    anchor: float = 0.0
    """Added to the judge's log odds as far as a frame is like the calibration images, whose accuracy is known."""


def closeness(residual: Array, rare_frame: float) -> Array:
    """Nearly 1 for a usual frame, and nearly 0 at twice the rare distance."""
    return np.asarray(1 / (1 + (np.mean(residual**2, axis=-1) / rare_frame) ** 4))


def middles(parts: int, length: int) -> Array:
    """The index in the middle of each equal part."""
    return (2 * np.arange(parts) + 1) * length // (2 * parts)


def at_points(picture: Array, cells: Array) -> Array:
    """The values of a map, of any resolution, under the points of these cells."""
    return np.asarray(picture.take(_places(cells.shape[1:], picture.shape)))


@lru_cache
def _places(grid: tuple[int, ...], size: tuple[int, ...]) -> Array:
    rows, columns = map(middles, PER_SIDE * np.array(grid), size)
    return np.asarray(rows[:, None] * size[1] + columns)


def points_of(segmented: Segmented, frame: int) -> Points:
    cells, maps = segmented.cells[frame], segmented.maps
    pixels = maps.sums[frame, :, PIXELS]
    return Points(at_points(maps.mask[frame], cells), at_points(maps.margins[frame], cells), pixels / pixels.sum())


class PointReader:
    """Buffers for one frame, which `read` overwrites. Export reads with cross-fitted networks."""

    def __init__(self, cells: tuple[int, ...], usual: ClassStatistics) -> None:
        count, self._usual = cells[1] * cells[2], usual
        self._inputs = np.zeros((INPUTS, count), np.float32)
        self.opinions = np.zeros((count, len(usual.prior) + 1), np.float32)
        self.residual = np.zeros(FEATURES + 1, np.float32)
        self.distances = np.zeros(cells[1:], np.float32)
        self.signals = np.zeros((count * PER_SIDE**2, SIGNALS), np.float32)

    def read(self, cells: Array, points: Points, network: Network) -> None:
        describe_cells(cells, self._inputs)
        give_opinions(self._inputs, network, self.opinions)
        measure_residuals(cells, points.classes, self._usual, self.residual, self.distances)
        read_points(points, self.opinions, self.residual, self._usual, self.signals)

    @property
    def confidence_gap(self) -> float:
        """The estimate rests on the second opinion, and is poor where that is itself unsure."""
        return float(1 / (1 + np.exp(self.signals[0, OPINION_CONFIDENCE]))) ** 2


class _Verdict(NamedTuple):
    probability: Array
    mean: float
    unfamiliar: Array
    unfamiliarity: float
    forbidden: bool


class PointScorer:
    STORED: ClassVar[dict[str, str]] = {}

    def __init__(self, tables: SegmenterTables, judge: Judge) -> None:
        self._tables, self._judge = tables, judge
        self._reader: PointReader | None = None
        self.entries = len(tables.usual.prior)

    def prepare(self, scoring: Scoring) -> ScoringSteps:
        frames = len(scoring.prediction)
        amounts = np.zeros((frames, self.entries, 3))
        verdicts: list[_Verdict] = []

        def read(batch: Batch) -> None:
            segmented = cast(Segmented, batch.processed)
            verdicts[:] = (self._read(segmented, frame, scoring, amounts[frame]) for frame in range(frames))
            scoring.allowed[:] = True  # the rules have had their say pixel by pixel

        def finish() -> None:
            scoring.broken[:, invariants.ALLOWED_CLASS] = [verdict.forbidden for verdict in verdicts]
            amounts[..., RIGHT] *= scoring.probability[:, None]  # until now, shares of each column's whole
            amounts[..., MISSED] *= 1 - scoring.probability[:, None]

        def own_fields(batch: Batch, row: int) -> dict[str, PixelMaps]:
            maps, verdict = cast(Segmented, batch.processed).maps, verdicts[row]
            kept = np.float32(scoring.probability[row] / (verdict.mean or 1))  # less than all of a blank picture's
            coarse = np.nan_to_num(maps.confidence[row]), verdict.probability * kept, verdict.unfamiliar
            return {"maps": PixelMaps(maps.mask[row].copy(), verdict.unfamiliarity, *coarse, batch.frames[row].rgb)}

        added = Amounts(np.tile(np.arange(self.entries), (frames, 1)), amounts, np.zeros(3))
        return ScoringSteps(read, finish, own_fields, added)

    def _read(self, segmented: Segmented, frame: int, scoring: Scoring, shares: Array) -> _Verdict:
        tables, cells, sums = self._tables, segmented.cells[frame], segmented.maps.sums[frame]
        points = points_of(segmented, frame)
        if not (np.isfinite(sums).all() and np.isfinite(cells).all() and np.isfinite(points.margins).all()):
            scoring.prediction[frame] = invariants.NO_CLASS
            scoring.confidence[frame] = scoring.confidence_gap[frame] = scoring.out_of_range[frame] = scoring.residual[
                frame
            ] = shares[:] = 0
            shares[:, MISSED] = tables.usual.prior
            return _Verdict(np.zeros((1, 1), np.float32), 0.0, np.ones((1, 1), np.float32), 1.0, False)

        reader = self._reader = self._reader or PointReader(cells.shape, tables.usual)
        reader.read(cells, points, tables.network)
        probability, out_of_range = np.empty(len(reader.signals)), np.empty(len(reader.signals), bool)
        bias = self._judge.bias + tables.anchor * float(closeness(reader.residual, tables.rare_frame))
        judge_frames(reader.signals, self._judge._replace(bias=bias), probability, out_of_range)
        probability *= scoring.allowed[frame, points.classes.ravel()]
        scoring.probability[frame] = mean = share_out(points, reader.opinions, probability, shares)
        scoring.prediction[frame] = points.shares.argmax()
        scoring.confidence[frame] = sums[:, CONFIDENCE].sum() / sums[:, PIXELS].sum()
        scoring.confidence_gap[frame] = reader.confidence_gap
        scoring.out_of_range[frame], scoring.residual[frame] = out_of_range.mean() > 0.5, reader.residual
        distance = float(np.mean(reader.residual**2))
        return _Verdict(
            probability=probability.reshape(points.classes.shape).astype(np.float32),
            mean=mean,
            unfamiliar=reader.distances / (reader.distances + np.float32(tables.rare_cell)),
            unfamiliarity=distance / (distance + tables.rare_frame),
            forbidden=points.shares[~scoring.allowed[frame]].sum() >= FORBIDDEN_SHARE,
        )
