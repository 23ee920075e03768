"""Whether a picture has frozen. Nothing else decides that.

Files and a user's own loop come at any pace, so there it takes a number of identical frames in a row.

A live camera or an encoded recording is judged in seconds, and through its encoder. Between key frames, an encoder may
repeat a still scene exactly, and goes on refining a frozen one. Only the key frames tell the two apart: a sensor's
noise makes each new.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from functools import cache

import cv2

from sightcheck.kernels.tracks import MAX_TRACKS
from sightcheck.runtime.frames.images import Image, as_bgr, fingerprint, some_rows
from sightcheck.runtime.frames.patch_repeats import PatchRepeats
from sightcheck.runtime.frames.rules import Limits
from sightcheck.runtime.frames.video_picture import Pixels, VideoPicture, whole

SECONDS, UNSEEN_KEY_SECONDS = 4.0, 30.0
"""The longer wait is for a source that does not name its key frames, and must outlast the gap between them."""
LONGEST_KEY_SECONDS = 150.0
"""For a source that names them, and has sent none since its picture stood."""
BETWEEN_KEYS_SECONDS = 0.4
"""Where key frames decide, the others are compared no more often, to see whether anything moves."""
CELLS, SAMPLES = 32, 128
ENCODER_LEVELS = 12
"""A cell that changes by more levels shows a change in the scene."""
SETTLING_LEVELS, SETTLING_SHARE_OF_DETAIL = 0.25, 0.05
"""A frozen picture's key frames differ by less than both, on average, while an encoder's rate control settles."""
REMEMBERED = 2000
USUAL_FRAMES = Limits().frozen_frames


class FreezeWatch:
    """A live camera's frames go to `add`, and those of any other source to `follow` and `count`."""

    STORED = {"runs": "_runs", "uncounted": "_uncounted"}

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
        self._patches = PatchRepeats()
        self._keys_repeat = self._follows_prediction = self._names_keys = False
        self.is_encoded = False
        """The source names its key frames among others, which may repeat while the camera works."""
        self._stands = self._track_stands = self._is_flat = False
        self._began, self._now = math.inf, -math.inf
        """The times of the first picture, and of the last frame."""
        self._run_began, self._uncounted = 0.0, math.inf
        """Those of the first of the identical frames, and of the last that was not frozen by their count."""

    @property
    def frozen(self) -> bool:
        return self._stands or self._is_counted

    def is_certain(self, has_ended: bool = False) -> bool:
        """Of a freeze. Repeats must also last as a live camera's would, unless their source has ended."""
        if self._follows_prediction:  # somebody has decoded them, and the next key frame may be new
            has_lasted = self._now - self._uncounted >= UNSEEN_KEY_SECONDS
        else:
            has_lasted = has_ended or self._now - self._run_began >= SECONDS
        return self._stands or (self._is_counted and has_lasted and not self._is_flat)

    @property
    def is_untried(self) -> bool:
        """Nothing has moved since the start, and a freeze has not had the time to show."""
        is_still = self._patches.still_since == self._began or self._now == -math.inf
        return is_still and self._now - self._began < UNSEEN_KEY_SECONDS + SECONDS

    @property
    def _is_counted(self) -> bool:
        return self._track_stands or max(self._runs[0][1], self._runs[1][1]) >= self.frozen_frames

    def count(self, mark: float | None, track: int = 0, idle: bool = False) -> bool:
        """Whether the frame with this fingerprint is frozen. None stands for a picture that may repeat."""
        run = self._track_runs[track % MAX_TRACKS] if track else self._runs[idle]
        if mark == run[0] and not self.is_encoded:
            run[1] += 1
        else:  # one new picture shows that the camera works
            self._runs[0][1] = self._runs[1][1] = 0
            run[:], self._run_began = (mark or 0, 1), self._now
        is_frozen = run[1] >= self.frozen_frames
        self._track_stands = bool(track) and is_frozen
        self._uncounted = min(self._uncounted, self._now) if self._is_counted else self._now
        return is_frozen or self._stands

    def add(self, image: Pixels, now: float, predicted: bool = False) -> None:
        """Every frame that is not `predicted` is a key frame."""
        self._runs[0][1] = self._runs[1][1] = 0  # an earlier run may have counted another source
        if not (predicted and self._names_keys and 0 <= now - self._now < BETWEEN_KEYS_SECONDS):
            self._compare(image, now, predicted, is_live=True)
        self._note_kind(predicted)

    def follow(self, image: Pixels | None, now: float, predicted: bool) -> None:
        """Takes each frame of a source that is not live, before `count`. It needs only a few frames' `image`."""
        if image is not None:
            self._compare(image, now, predicted, is_live=False)
        self._note_kind(predicted)
        self._now = now

    def is_key(self, predicted: bool) -> bool:
        """Whether the next frame is a key frame among others, whose image `follow` needs too."""
        return self._follows_prediction and not predicted

    def _note_kind(self, predicted: bool) -> None:
        self._names_keys = self._names_keys or not predicted
        self.is_encoded = self._names_keys and (predicted or self._follows_prediction)
        self._follows_prediction = predicted

    def _compare(self, picture: Pixels, now: float, predicted: bool, is_live: bool) -> None:
        image = picture.luma() if isinstance(picture, VideoPicture) else picture
        samples = cv2.resize(image, (SAMPLES, SAMPLES), interpolation=cv2.INTER_NEAREST)
        cells = cv2.resize(samples, (CELLS, CELLS), interpolation=cv2.INTER_AREA).astype("uint8", copy=False)
        cells = as_bgr(cells, rgb=False)  # one source may give videos and still pictures
        is_key = self.is_key(predicted)
        is_encoded = is_key or (predicted and self._names_keys)
        patience, mark = max(1, self.frozen_frames / USUAL_FRAMES), cache(lambda: fingerprint(image))
        self._began, self._now = min(self._began, now), now
        self._patches.add(image, cells, now, is_key if is_encoded else None)
        stands = self._patches.stands(now, patience, self._stands)
        if (is_live or is_encoded) and self._repeats_whole(image, cells, mark, now, predicted):
            unseen = LONGEST_KEY_SECONDS if is_encoded else UNSEEN_KEY_SECONDS
            stands |= self._keys_repeat and now - self._last_new_key >= patience * SECONDS
            stands |= now - self._last_new >= patience * unseen
        # A blank picture is a covered lens, which the oracle names.
        self._is_flat = bool(cv2.meanStdDev(cells)[1].max() < 1)
        stands = stands and not self._is_flat
        self._stands = stands and not (self.may_repeat and self.may_repeat(fingerprint(whole(picture))))

    def _repeats_whole(self, image: Image, cells: Image, mark: Callable[[], int], now: float, predicted: bool) -> bool:
        """Whether it may: nothing has moved. It notes when the last new picture and the last new key frame came."""
        may_settle = self._follows_prediction
        if self._anchor is None or cv2.norm(cells, self._anchor, cv2.NORM_INF) > ENCODER_LEVELS:
            self._anchor, self._last_new, self._last_new_key = cells, now, now
            self._key_rows = some_rows(image).copy() if may_settle and not predicted else None
            self._keys_repeat = False
            self._marks.clear()
            return False
        if not (repeats := mark() in self._marks):
            self._marks.append(mark())
            self._last_new = now
        if not predicted:
            self._keys_repeat = (may_settle and self._nearly_repeats(image)) or repeats
            if not self._keys_repeat:
                self._last_new_key = now
        return True

    def _nearly_repeats(self, key_frame: Image) -> bool:
        rows = some_rows(key_frame).copy()
        earlier, self._key_rows = self._key_rows, rows
        if earlier is None or earlier.shape != rows.shape:
            return False
        detail = cv2.norm(rows[:, 1:], rows[:, :-1], cv2.NORM_L1)
        limit = min(SETTLING_LEVELS * rows.size, SETTLING_SHARE_OF_DETAIL * detail)
        return cv2.norm(rows, earlier, cv2.NORM_L1) < limit * (1.5 if self._stands else 1)
