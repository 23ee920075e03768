"""Whether a live camera's picture has frozen, judged in seconds and through an encoder.

An encoder refines a frozen picture again after each key frame, so no long run of identical frames need come.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import cv2

from sightcheck.runtime.idle.count import fingerprint
from sightcheck.runtime.images import Image
from sightcheck.runtime.rules import Limits

SECONDS, STILL_SCENE_SECONDS = 6.0, 30.0
"""The longer outlasts the gap between key frames, which may be all that shows a still scene's noise."""
CELLS, SAMPLES = 32, 128
ENCODER_LEVELS = 12
"""A cell that changes by more shows a change in the scene."""
LEAST_REPEATS, LEAST_REPEATED_SHARE = 3, 0.2
REMEMBERED = 2000
USUAL_FRAMES = Limits().frozen_frames


class Expected(NamedTuple):
    frozen_frames: int = USUAL_FRAMES
    """The bundle's limit. Raising it lengthens the wait in proportion."""
    still_scene: bool = False
    may_repeat: Callable[[int], bool] | None = None
    """Says of a fingerprint whether this camera is known to repeat it while it works."""


class FreezeWatch:
    def __init__(self, expected: Callable[[], Expected] = Expected) -> None:
        """`expected` is asked again and again, as a new bundle changes its answer."""
        self._expected = expected
        self._anchor: Image | None = None
        self._marks: deque[int] = deque(maxlen=REMEMBERED)
        self._recent: deque[tuple[float, bool]] = deque(maxlen=REMEMBERED)
        """Each still frame's time, and whether its picture had come before."""
        self._still_since = self._last_new = -math.inf
        self.frozen = False

    def add(self, image: Image, now: float) -> None:
        samples = cv2.resize(image, (SAMPLES, SAMPLES), interpolation=cv2.INTER_NEAREST)
        cells = cv2.resize(samples, (CELLS, CELLS), interpolation=cv2.INTER_AREA).astype("uint8", copy=False)
        if self._anchor is None or cv2.norm(cells, self._anchor, cv2.NORM_INF) > ENCODER_LEVELS:
            self._anchor, self._still_since, self._last_new, self.frozen = cells, now, now, False
            self._marks.clear()
            return
        mark = fingerprint(image)
        is_repeat = mark in self._marks
        if not is_repeat:
            self._marks.append(mark)
        frozen_frames, still_scene, may_repeat = self._expected()
        seconds = max(1, frozen_frames / USUAL_FRAMES) * (STILL_SCENE_SECONDS if still_scene else SECONDS)
        if still_scene:
            if not is_repeat or (may_repeat and may_repeat(mark)):
                self._last_new = now
            self.frozen = now - self._last_new >= seconds
        else:
            self._recent.append((now, is_repeat))
            while self._recent[0][0] < now - seconds:
                self._recent.popleft()
            # A blank picture is a covered lens, which the oracle names.
            self.frozen = now - self._still_since >= seconds and self._often_repeats() and not _is_flat(cells)

    def _often_repeats(self) -> bool:
        """A sensor's noise seldom lets a picture come twice. Half as often keeps a frozen camera frozen."""
        least = max(LEAST_REPEATS, LEAST_REPEATED_SHARE * len(self._recent))
        return sum(is_repeat for _, is_repeat in self._recent) >= (least / 2 if self.frozen else least)


def _is_flat(cells: Image) -> bool:
    return bool(cv2.meanStdDev(cells)[1].max() < 1)
