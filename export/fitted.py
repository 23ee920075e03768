"""What the fit of either task hands over to be written."""

from dataclasses import dataclass, field

import numpy as np

from sightcheck.export.duplicates import effective_count
from sightcheck.export.graph import Graph
from sightcheck.kernels.compiler import Array
from sightcheck.kernels.pictures import BRIGHTNESS, SHARPNESS
from sightcheck.runtime.bundle import Measured, Segmentation, Tables
from sightcheck.runtime.methods.record import Methods


@dataclass(frozen=True)
class Fitted:
    graph: Graph
    tables: Tables
    measured: Measured
    looks: Array
    """Of the calibration images."""
    extras: dict[str, bytes] = field(default_factory=dict)
    methods: Methods = field(default_factory=Methods)
    segmentation: Segmentation | None = None


def measure(
    looks: Array,
    scenes: Array,
    errors: float,
    temperature: float,
    meta_frames: int,
    left_out_error: float,
    advice: list[str],
) -> Measured:
    brightness, sharpness = np.quantile(looks[:, [BRIGHTNESS, SHARPNESS]], [0.01, 0.99], axis=0).T
    return Measured(
        images=len(looks),
        distinct_images=round(effective_count(scenes)),
        errors=errors,
        temperature=temperature,
        meta_frames=meta_frames,
        left_out_error=left_out_error,
        brightness=tuple(brightness),
        sharpness=tuple(sharpness),
        advice=advice,
    )
