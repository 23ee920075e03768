"""What the fit of either task hands over to be written."""

from dataclasses import dataclass, field

import numpy as np

from sightcheck.export.fitting.near_duplicates import effective_count
from sightcheck.export.graphs.graph import Graph
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.pictures import BRIGHTNESS, SHARPNESS
from sightcheck.runtime.bundle.manifest import Measured
from sightcheck.runtime.bundle.method_records import Methods
from sightcheck.runtime.bundle.tables import Tables
from sightcheck.runtime.tasks.segmentation.task import Segmentation


@dataclass(frozen=True)
class Fitted:
    graph: Graph
    tables: Tables
    measured: Measured
    image_stats: Array
    """Of the calibration images."""
    extras: dict[str, bytes] = field(default_factory=dict)
    methods: Methods = field(default_factory=Methods)
    segmentation: Segmentation | None = None


def measure(
    image_stats: Array,
    scenes: Array,
    errors: float,
    temperature: float,
    meta_frames: int,
    left_out_error: float,
    advice: list[str],
) -> Measured:
    brightness, sharpness = np.quantile(image_stats[:, [BRIGHTNESS, SHARPNESS]], [0.01, 0.99], axis=0).T
    return Measured(
        images=len(image_stats),
        distinct_images=round(effective_count(scenes)),
        errors=errors,
        temperature=temperature,
        meta_frames=meta_frames,
        left_out_error=left_out_error,
        brightness=tuple(brightness),
        sharpness=tuple(sharpness),
        advice=advice,
    )
