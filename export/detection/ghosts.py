"""Finds a fixed camera's ghosts: places where the calibration images keep getting the same false box."""

from collections.abc import Sequence

import numpy as np

from sightcheck.export.dataset import even_rows
from sightcheck.export.detection.inference import MarkedFrame
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.box_signals import GHOST_FIT
from sightcheck.kernels.boxes import CLASS, SCORE
from sightcheck.runtime.common.box_matching import areas, shared_areas

LEAST_SCORE, LEAST_SHARE, LEAST_BOXES = 0.1, 0.05, 4
"""A ghost has a box of such a score in this share of the images, and in no fewer than so many."""
MOST_GHOSTS, TRIED, COMPARED = 32, 500, 4000


def find_ghosts(frames: Sequence[MarkedFrame]) -> Array:
    """[ghosts, 6]: each one's corners and class, and the share of the boxes there that were wrong."""
    boxes, marks = (np.concatenate([getattr(frame, field) for frame in frames]) for field in ("boxes", "marks"))
    known = np.flatnonzero(np.isfinite(marks) & (boxes[:, SCORE] >= LEAST_SCORE))
    rows = np.random.default_rng(0).permutation(known)[:COMPARED]
    boxes, is_wrong = boxes[rows], marks[rows] == 0
    tried = boxes[is_wrong][even_rows(is_wrong.sum(), TRIED)]
    common = shared_areas(tried, boxes)
    is_near = common > GHOST_FIT * (areas(tried)[:, None] + areas(boxes) - common)
    is_near &= tried[:, None, CLASS] == boxes[:, CLASS]
    least, ghosts = max(LEAST_BOXES, LEAST_SHARE * len(frames) * len(rows) / max(len(known), 1)), list[list[float]]()
    while len(ghosts) < MOST_GHOSTS and (wrong := (is_near & is_wrong).sum(1)).max(initial=0) >= least:
        members = is_near[best := wrong.argmax()].copy()
        ghosts.append([*tried[best, :SCORE], wrong[best] / (members.sum() + least)])
        is_near[:, members] = False
    return np.array(ghosts, np.float32).reshape(-1, SCORE + 1)
