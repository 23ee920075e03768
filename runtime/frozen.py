"""Whether a live camera's picture has frozen, judged in seconds and through an encoder.

Between key frames, an encoder may repeat a still scene exactly, and goes on refining a frozen one. Only the key frames
tell the two apart: a sensor's noise makes each of them new.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import cv2

from sightcheck.runtime.idle.count import fingerprint, some_rows
from sightcheck.runtime.images import Image
from sightcheck.runtime.rules import Limits

SECONDS, UNSEEN_KEY_SECONDS = 4.0, 30.0
"""The longer is for a source that does not say which frames are key frames, and must outlast the gap between them."""
CELLS, SAMPLES = 32, 128
ENCODER_LEVELS = 12
"""A cell that changes by more shows a change in the scene."""
SETTLING_LEVELS, SETTLING_SHARE_OF_DETAIL = 0.25, 0.05
"""A frozen picture's key frames differ by less than both, on average, while an encoder's rate control settles."""
REMEMBERED = 2000
USUAL_FRAMES = Limits().frozen_frames


class Expected(NamedTuple):
    frozen_frames: int = USUAL_FRAMES
    """The bundle's limit. Raising it lengthens the wait in proportion."""
    may_repeat: Callable[[int], bool] | None = None
    """Says of a fingerprint whether this camera is known to repeat it while it works."""


class FreezeWatch:
    def __init__(self, expected: Callable[[], Expected] = Expected) -> None:
        """`expected` is asked again and again, as a new bundle changes its answer."""
        self._expected = expected
        self._anchor: Image | None = None
        self._marks: deque[int] = deque(maxlen=REMEMBERED)
        self._key_rows: Image | None = None
        self._last_new = self._last_new_key = -math.inf
        self._keys_repeat = self._follows_prediction = False
        self.frozen = False

    def add(self, image: Image, now: float, predicted: bool = False) -> None:
        """Every frame that is not `predicted` is a key frame."""
        samples = cv2.resize(image, (SAMPLES, SAMPLES), interpolation=cv2.INTER_NEAREST)
        cells = cv2.resize(samples, (CELLS, CELLS), interpolation=cv2.INTER_AREA).astype("uint8", copy=False)
        may_settle, self._follows_prediction = self._follows_prediction, predicted
        if self._anchor is None or cv2.norm(cells, self._anchor, cv2.NORM_INF) > ENCODER_LEVELS:
            self._anchor, self._last_new, self._last_new_key = cells, now, now
            self._key_rows = some_rows(image).copy() if may_settle and not predicted else None
            self._keys_repeat = self.frozen = False
            self._marks.clear()
            return
        frozen_frames, may_repeat = self._expected()
        mark = fingerprint(image)
        if not (repeats := mark in self._marks):
            self._marks.append(mark)
            self._last_new = now
        if not predicted:
            self._keys_repeat = (may_settle and self._nearly_repeats(image)) or repeats
            if not self._keys_repeat:
                self._last_new_key = now
        patience = max(1, frozen_frames / USUAL_FRAMES)
        stands = self._keys_repeat and now - self._last_new_key >= patience * SECONDS
        stands = stands or now - self._last_new >= patience * UNSEEN_KEY_SECONDS
        # A blank picture is a covered lens, which the oracle names.
        self.frozen = stands and not _is_flat(cells) and not (may_repeat and may_repeat(mark))

    def _nearly_repeats(self, key_frame: Image) -> bool:
        rows = some_rows(key_frame).copy()
        earlier, self._key_rows = self._key_rows, rows
        if earlier is None or earlier.shape != rows.shape:
            return False
        detail = cv2.norm(rows[:, 1:], rows[:, :-1], cv2.NORM_L1)
        limit = min(SETTLING_LEVELS * rows.size, SETTLING_SHARE_OF_DETAIL * detail)
        return cv2.norm(rows, earlier, cv2.NORM_L1) < limit * (1.5 if self.frozen else 1)


def _is_flat(cells: Image) -> bool:
    return bool(cv2.meanStdDev(cells)[1].max() < 1)
