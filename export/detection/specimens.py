"""A random detector's graph and kernel arguments, on which hardware is checked and timed."""

from typing import Any

import numpy as np

from sightcheck.export import specimens
from sightcheck.kernels.boxes import FIRST_SCORE, Suppression, empty_detections
from sightcheck.runtime.backends.base import LOGITS
from sightcheck.runtime.tasks.detection.box_finder import BoxFinder

OBJECTS, NEIGHBOURS = 12, 4


def for_boxes(frames: int, classes: int, candidates: int, overlap: float) -> tuple[Any, ...]:
    """Most candidates have no score to speak of, and the rest gather around a few objects."""
    random = np.random.default_rng(0)
    heads = random.uniform(0, 0.02, (frames, FIRST_SCORE + classes, candidates)).astype(np.float32)
    for head in heads:
        heard = random.choice(candidates, OBJECTS * NEIGHBOURS, replace=False)
        head[:FIRST_SCORE] = random.uniform(20, 200, (FIRST_SCORE, candidates))
        head[:FIRST_SCORE, heard] = head[:FIRST_SCORE, :OBJECTS].repeat(NEIGHBOURS, 1) + random.normal(
            0, 9, (4, len(heard))
        )
        labels = random.integers(classes, size=OBJECTS).repeat(NEIGHBOURS) + (random.random(len(heard)) < 0.2)
        head[FIRST_SCORE + labels % classes, heard] = random.random(len(heard))
    return heads, Suppression(np.arange(classes) != 1, 0.03, overlap), empty_detections(heads)


def specimen() -> tuple[bytes, BoxFinder]:
    """Its head is constant, as the least difference in rounding could change the order of random scores."""
    heads, suppression, _ = for_boxes(1, specimens.CLASSES, 70, 0.5)
    return specimens.graph({LOGITS: "constant"}, heads[0]), BoxFinder(suppression)
