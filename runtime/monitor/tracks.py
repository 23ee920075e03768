"""From a tracker's ids, which may be anything hashable, to the numbers by which the oracle knows tracks."""

from collections import OrderedDict
from collections.abc import Hashable

from sightcheck.kernels.tracks import MAX_TRACKS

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
