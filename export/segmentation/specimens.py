"""A random segmenter's post-processing and kernel arguments, on which hardware is checked and timed."""

from typing import Any

import numpy as np

from sightcheck.export.segmentation.calibrators import CLUSTERS
from sightcheck.export.segmentation.graph import positions
from sightcheck.export.specimens import CHANNELS, CLASSES, COARSE, SIZE, Size, normal, pictures
from sightcheck.kernels.maps import Upsampling, empty_maps
from sightcheck.kernels.temperatures import IMAGE_LEAF, SIDE, Temperatures, one_temperature
from sightcheck.runtime.tasks.segmentation.map_maker import MapMaker


def mapping(local: bool, classes: int = CLASSES, coarse: Size = COARSE, size: Size = SIZE) -> MapMaker:
    """Post-processing with local temperatures, or with those of clusters."""
    plain = one_temperature(1, CHANNELS)
    clusters = normal((CLUSTERS,), 0.2, 2), normal((CLUSTERS, CHANNELS)), np.ones(CHANNELS, np.float32)
    weights = normal((classes, SIDE, SIDE, IMAGE_LEAF), 0.02 / classes**0.5), normal((3, SIDE, SIDE), 2e-4)
    tree = *weights, normal((IMAGE_LEAF + 1,), 0.2, 2)
    table = Temperatures(*plain[:3], *tree) if local else Temperatures(*clusters, *plain[3:])
    return MapMaker(table, Upsampling(*(ways[0] for ways in map(positions, size, coarse))))


def for_maps(local: bool, frames: int, classes: int, coarse: Size, size: Size) -> tuple[Any, ...]:
    """The classes come in patches, as in a real scene."""
    patches = normal((frames, classes, coarse[0] // 8 + 1, coarse[1] // 8 + 1), 3).repeat(8, 2).repeat(8, 3)
    logits = patches[..., : coarse[0], : coarse[1]] + normal((frames, classes, *coarse), 0.3)
    table, upsampling = mapping(local, classes, coarse, size)
    taps = normal((frames, CHANNELS))
    return logits, pictures(frames, size), taps, table, upsampling, empty_maps(logits, upsampling)
