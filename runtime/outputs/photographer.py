"""`--send-pictures`: the frame loop only holds on to a few frames, and a thread draws and encodes those that leave."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sightcheck.runtime.backends.batch import Taken
from sightcheck.runtime.delivery.outbox import Outbox
from sightcheck.runtime.frames.image_files import image_of
from sightcheck.runtime.frames.images import Image, shrunk
from sightcheck.runtime.frames.video_picture import Pixels
from sightcheck.runtime.messages.audit_sample import MAX_SIDE
from sightcheck.runtime.messages.pictures import DOUBTFUL_PICTURES, Picture, PictureSet, Role
from sightcheck.runtime.messages.protocol import MAX_LABEL_LENGTH
from sightcheck.runtime.messages.report import Trouble
from sightcheck.runtime.messages.requests import Outcome
from sightcheck.runtime.outputs.courier import Courier, Fields
from sightcheck.runtime.outputs.fitted_image import fitted
from sightcheck.runtime.tasks.frame_result import FrameResult

STRETCH_SECONDS = 20.0
"""Each stretch gives one doubtful frame, since neighbouring frames would show the same."""
LIMITS: dict[Role, tuple[int, int]] = {"before": (192, 10_000), "now": (MAX_SIDE, 36_000), "doubtful": (480, 14_000)}
"""Pixels a side, and bytes. In base64, a whole set stays under the 128 KB that managed brokers carry."""


class Shot(NamedTuple):
    image: Pixels | Path
    taken: float
    """On the monotonic clock."""
    result: FrameResult | None = None
    is_judged: bool = False
    """Whether its probability is the oracle's. A bundle made without labels has only the model's confidence."""

    @property
    def probability(self) -> float:
        return self.result.probability if self.result else 1.0


class Allowance:
    """So many at once, and one more every so many seconds."""

    def __init__(self, at_once: int, seconds: float) -> None:
        self._burst, self._seconds, self._paid = (at_once - 1) * seconds, seconds, -math.inf

    def take(self) -> bool:
        if self._paid - self._burst > (now := time.monotonic()):
            return False
        self._paid = max(self._paid, now) + self._seconds
        return True


class Photographer:
    def __init__(self, outbox: Outbox[PictureSet], device: str, trouble: Trouble | None) -> None:
        """`trouble` is that which an earlier run has shown already."""
        self._device, self._shown = device, trouble
        self._courier = Courier(outbox, PictureSet.model_validate, "pictures for the collector")
        self._for_trouble, self._for_requests = Allowance(4, 900), Allowance(10, 60)
        self._newest: Shot | None = None
        self._doubtful, self._stretch = deque[Shot](maxlen=DOUBTFUL_PICTURES), math.nan

    def close(self) -> None:
        self._courier.close()

    def see(self, frames: Sequence[Taken], results: Sequence[FrameResult], are_judged: bool) -> None:
        now = time.monotonic()
        for frame, is_readable, _, row in frames:
            if not is_readable or frame.image is None:
                continue
            self._newest = shot = Shot(frame.image, now, None if row is None else results[row], are_judged)
            if row is None:
                continue
            if (stretch := frame.time // STRETCH_SECONDS) != self._stretch:
                self._doubtful.append(shot)
                self._stretch = stretch
            elif shot.probability < self._doubtful[-1].probability:
                self._doubtful[-1] = shot

    def owes_pictures(self, trouble: Trouble | None) -> bool:
        """Trouble that comes too often gets its pictures later, if it lasts."""
        return trouble not in (None, self._shown) and self._newest is not None and self._for_trouble.take()

    def show_trouble(self, trouble: Trouble, usual_view: Image | None) -> None:
        shots: list[tuple[Role, Shot | None]] = [
            ("before", None if usual_view is None else Shot(usual_view, time.monotonic())),
            ("now", self._newest),
        ]
        if trouble.kind != "camera":  # what came before a dead camera says nothing of it
            shots += [("doubtful", shot) for shot in sorted(self._doubtful, key=lambda shot: shot.probability)]
        self._shown = trouble
        self._courier.send(self._sets(trouble.cause, [(role, shot) for role, shot in shots if shot]))

    def show_now(self) -> Outcome:
        if self._newest is None:
            return "no frame"
        if not self._for_requests.take():
            return "too often"
        self._courier.send(self._sets(None, [("now", self._newest)]))
        return "done"

    def _sets(self, cause: str | None, shots: list[tuple[Role, Shot]]) -> Iterator[Fields]:
        if pictures := [picture for role, shot in shots if (picture := _develop(role, shot))]:
            yield {"device": self._device, "cause": cause, "pictures": pictures}


def _develop(role: Role, shot: Shot) -> Picture | None:
    image, result = image_of(shot.image), shot.result
    if image is None:
        return None
    side, most_bytes = LIMITS[role]
    small = shrunk(image, side)  # first, or thin lines and small letters would be lost
    return Picture(
        role=role,
        age=0 if role == "before" else round(time.monotonic() - shot.taken, 1),
        prediction=result.prediction[:MAX_LABEL_LENGTH] if result and result.prediction else None,
        probability=result.probability if result and shot.is_judged and 0 <= result.probability <= 1 else None,
        **fitted(result.detail.overlay(small) if result else small, side, most_bytes)._asdict(),
    )
