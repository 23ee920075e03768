"""A segmenter in a bundle made without labels."""

from typing import Any, NamedTuple

import numpy as np

from sightcheck.kernels.invariants import NO_CLASS
from sightcheck.kernels.maps import CONFIDENCE, PIXELS, Upsampling
from sightcheck.kernels.temperatures import Temperatures
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.tasks.base import Scoring
from sightcheck.runtime.tasks.segmentation.map_maker import MapMaker
from sightcheck.runtime.tasks.segmentation.pixel_maps import PixelMaps
from sightcheck.runtime.tasks.segmentation.task import SegmentationTask
from sightcheck.runtime.tasks.unlabelled import UnlabelledTask


class UncalibratedMaps(NamedTuple):
    temperatures: Temperatures
    upsampling: Upsampling
    rare_frame: float
    """The mean square of the features that one of export's frames in a hundred exceeds."""


class UnlabelledSegmentation(UnlabelledTask, SegmentationTask):
    tables_type = UncalibratedMaps

    @property
    def post_processor(self) -> MapMaker:
        return MapMaker(self.tables.temperatures, self.tables.upsampling)

    def answer(self, batch: Batch, row: int, scoring: Scoring) -> None:
        sums = batch.processed.maps.sums[row]
        is_finite = np.isfinite(sums).all()
        scoring.prediction[row] = sums[:, PIXELS].argmax() if is_finite else NO_CLASS
        mean = is_finite and sums[:, CONFIDENCE].sum() / sums[:, PIXELS].sum()
        scoring.probability[row] = scoring.confidence[row] = mean

    def own_fields(self, batch: Batch, row: int, scoring: Scoring) -> dict[str, Any]:
        maps, distance = batch.processed.maps, float(np.nan_to_num(np.mean(scoring.features[row] ** 2)))
        confidence = np.nan_to_num(maps.confidence[row])
        unfamiliarity = distance / (distance + self.tables.rare_frame)
        everywhere, rgb = np.full((1, 1), unfamiliarity, np.float32), batch.frames[row].rgb
        return {"maps": PixelMaps(maps.mask[row].copy(), unfamiliarity, confidence, confidence, everywhere, rgb)}
