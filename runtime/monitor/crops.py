"""Reads a frame's crops and track ids as detectors and trackers give them."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from sightcheck.runtime.bundle.external_backend import on_host
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.images import Image, as_bgr


def read_crops(crops: Any, rgb: bool) -> list[Image]:
    crops = on_host(crops)
    is_one_picture = isinstance(crops, np.ndarray) and crops.ndim == 3 and crops.shape[2] in (1, 3, 4)
    if is_one_picture or not np.iterable(crops):
        raise SightcheckError("The crops are no list of pictures: pass [crop] for one, and [] for none.")
    return [as_bgr(on_host(crop), rgb) for crop in crops]


def read_tracks(tracks: Any, crops: int) -> list[Hashable]:
    """None for a crop without a track."""
    if tracks is None:
        return [None] * crops
    ids = [_plain(track) for track in tracks] if np.iterable(tracks := _plain(tracks)) else None
    if ids is None or len(ids) != crops or not all(isinstance(track, Hashable) for track in ids):
        raise SightcheckError(f"The track ids do not fit the {crops} crops: pass a number, text or None for each.")
    # Trackers mark a detection that they have not taken up with -1 or NaN.
    return [None if isinstance(track, int | float) and not track >= 0 else track for track in ids]


def _plain(value: Any) -> Any:
    """A tensor hashes by its identity, which would make every crop a new track."""
    return value.tolist() if hasattr(value := on_host(value), "tolist") else value
