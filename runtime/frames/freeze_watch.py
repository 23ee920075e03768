"""Whether a picture has frozen. Nothing else decides that.

Files and a user's own loop come at any pace, so there it takes a number of identical frames in a row.

A live camera is judged in seconds, and through its encoder. Between key frames, an encoder may repeat a still scene
exactly, and goes on refining a frozen one. Only the key frames tell the two apart: a sensor's noise makes each new.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable

import cv2

from sightcheck.kernels.tracks import MAX_TRACKS
from sightcheck.runtime.frames.images import Image, fingerprint, some_rows
from sightcheck.runtime.frames.rules import Limits

SECONDS, UNSEEN_KEY_SECONDS = 4.0, 30.0
"""The longer wait is for a source that does not name its key frames, and must outlast the gap between them."""
CELLS, SAMPLES = 32, 128
ENCODER_LEVELS = 12
"""A cell that changes by more levels shows a change in the scene."""
SETTLING_LEVELS, SETTLING_SHARE_OF_DETAIL = 0.25, 0.05
"""A frozen picture's key frames differ by less than both, on average, while an encoder's rate control settles."""
REMEMBERED = 2000
USUAL_FRAMES = Limits().frozen_frames


class FreezeWatch:
    """A live camera's frames go to `add`, and those of any other source to `count`."""

    STORED = {"runs": "_runs"}

    def __init__(self, frozen_frames: int = USUAL_FRAMES, may_repeat: Callable[[int], bool] | None = None) -> None:
        self.frozen_frames = frozen_frames
        """The bundle's limit. Raising it lengthens a live camera's wait in proportion."""
        self.may_repeat = may_repeat
        """Says of a fingerprint whether this camera is known to repeat it while it works."""
        self._runs = [[0.0, 0.0], [0.0, 0.0]]
        """For scored frames and for idle ones: the last fingerprint, and how often in a row it came."""
        self._track_runs: defaultdict[int, list[float]] = defaultdict(lambda: [0.0, 0.0])
        self._anchor: Image | None = None
        self._marks: deque[int] = deque(maxlen=REMEMBERED)
        self._key_rows: Image | None = None
        self._last_new = self._last_new_key = -math.inf
        self._keys_repeat = self._follows_prediction = False
        self._stands = False

    @property
    def frozen(self) -> bool:
        return self._stands or max(self._runs[0][1], self._runs[1][1]) >= self.frozen_frames

    def count(self, mark: float | None, track: int = 0, idle: bool = False) -> bool:
        """Whether the frame with this fingerprint is frozen. None stands for a picture that may repeat."""
        run = self._track_runs[track % MAX_TRACKS] if track else self._runs[idle]
        if mark == run[0]:
            run[1] += 1
        else:  # one new picture shows that the camera works
            self._runs[0][1] = self._runs[1][1] = 0
            run[:] = mark or 0, 1
        is_frozen = run[1] >= self.frozen_frames
        self._stands = bool(track) and is_frozen
        return is_frozen

    def add(self, image: Image, now: float, predicted: bool = False) -> None:
        """Every frame that is not `predicted` is a key frame."""
        samples = cv2.resize(image, (SAMPLES, SAMPLES), interpolation=cv2.INTER_NEAREST)
        cells = cv2.resize(samples, (CELLS, CELLS), interpolation=cv2.INTER_AREA).astype("uint8", copy=False)
        may_settle, self._follows_prediction = self._follows_prediction, predicted
        if self._anchor is None or cv2.norm(cells, self._anchor, cv2.NORM_INF) > ENCODER_LEVELS:
            self._anchor, self._last_new, self._last_new_key = cells, now, now
            self._key_rows = some_rows(image).copy() if may_settle and not predicted else None
            self._keys_repeat = self._stands = False
            self._marks.clear()
            self._runs[0][1] = self._runs[1][1] = 0  # an earlier run may have counted another source
            return
        mark = fingerprint(image)
        if not (repeats := mark in self._marks):
            self._marks.append(mark)
            self._last_new = now
        if not predicted:
            self._keys_repeat = (may_settle and self._nearly_repeats(image)) or repeats
            if not self._keys_repeat:
                self._last_new_key = now
        patience = max(1, self.frozen_frames / USUAL_FRAMES)
        stands = self._keys_repeat and now - self._last_new_key >= patience * SECONDS
        stands = stands or now - self._last_new >= patience * UNSEEN_KEY_SECONDS
        # A blank picture is a covered lens, which the oracle names.
        self._stands = stands and not _is_flat(cells) and not (self.may_repeat and self.may_repeat(mark))

    def _nearly_repeats(self, key_frame: Image) -> bool:
        rows = some_rows(key_frame).copy()
        earlier, self._key_rows = self._key_rows, rows
        if earlier is None or earlier.shape != rows.shape:
            return False
        detail = cv2.norm(rows[:, 1:], rows[:, :-1], cv2.NORM_L1)
        limit = min(SETTLING_LEVELS * rows.size, SETTLING_SHARE_OF_DETAIL * detail)
        return cv2.norm(rows, earlier, cv2.NORM_L1) < limit * (1.5 if self._stands else 1)


def _is_flat(cells: Image) -> bool:
    return bool(cv2.meanStdDev(cells)[1].max() < 1)
