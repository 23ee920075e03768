"""Reads a frame's crops and track ids as detectors and trackers give them, and numbers the tracks for the oracle."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

import numpy as np

from sightcheck.kernels.tracks import MAX_TRACKS
from sightcheck.runtime.bundle.external_backend import on_host
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.images import Image, as_bgr

LOST_AFTER_FRAMES = 300
"""Trackers use their ids again. One that was away for so many frames is a new track."""


class TrackNumbers:
    def __init__(self) -> None:
        self._known: OrderedDict[Hashable, tuple[int, int]] = OrderedDict()
        """Each id's number, and the frame that last had it. The longest absent comes first."""

    def number(self, track: Hashable, frame: int) -> int:
        if track is None:
            return 0
        if track in self._known:
            number, seen = self._known.pop(track)
            number += MAX_TRACKS * (frame - seen > LOST_AFTER_FRAMES)
        elif len(self._known) == MAX_TRACKS:
            number = self._known.popitem(last=False)[1][0] + MAX_TRACKS  # takes over its row
        else:
            number = len(self._known) + 1
        self._known[track] = number, frame
        return number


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
