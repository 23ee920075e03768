"""Recognises calibration images in another set, without keeping the images.

A fingerprint is a fixed random mix of an image's 8 by 8 cell levels. It keeps distances, and re-saving barely moves it.
"""

import hashlib
from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.pictures import CELLS, GRID, THUMBNAIL

EXTRA = "fingerprints"
LENGTH, STEPS_A_LEVEL = 32, 16
# From a hash, because bundles outlive the streams of NumPy's generators.
SIGNS = np.frombuffer(hashlib.shake_128(b"sightcheck").digest(CELLS * LENGTH), np.uint8).reshape(CELLS, LENGTH) > 127

# Root mean square differences, in grey levels.
RESAVED = 3.0
"""About the most that a JPEG of usual quality changes a small image."""
LOOK_ALIKE = 6.0
"""Distinct frames of a fixed camera lie this close. Among such images only an exact copy can be told."""
STRAY_SHARE = 1 / 200


class Fingerprints(NamedTuple):
    rows: Array


def take_fingerprints(image_stats: Array) -> Fingerprints:
    cells = np.rint(image_stats[:, THUMBNAIL:] * 255 * STEPS_A_LEVEL).astype(np.int64)
    return Fingerprints(np.asarray(cells @ np.where(SIGNS, 1, -1) // GRID, np.int16))


def count_copies(found: Fingerprints, known: Fingerprints) -> int:
    """How many of the `found` images are exact or re-saved copies of a `known` one."""
    distinct = np.unique(known.rows, axis=0).astype(float)
    distances = NearestNeighbors().fit(distinct).kneighbors(found.rows.astype(float), min(2, len(distinct)))[0]
    nearest, runner_up = distances[:, [0, -1]].T / (STEPS_A_LEVEL * np.sqrt(LENGTH))
    resaved = int(np.sum((nearest > 0) & (nearest < np.minimum(RESAVED, (runner_up - LOOK_ALIKE) / 4))))
    # A large set holds a few chance likenesses. They are too few to move any figure.
    return int(np.sum(nearest == 0)) + (resaved if resaved >= max(2, STRAY_SHARE * len(nearest)) else 0)
