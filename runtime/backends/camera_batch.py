"""A camera's own frames, which a scheduler infers with those of other cameras, unless they are still."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from sightcheck.runtime.backends.array_groups import joined, rows_of
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.scheduler import Inferred, Scheduler
from sightcheck.runtime.frames.idle.background import Background
from sightcheck.runtime.frames.stillness import Stillness


class CameraBatch(Batch):
    """A still frame repeats the last inferred one's row exactly, so the oracle finds no new scene or object in it."""

    def __init__(self, scheduler: Scheduler, background: Background | None, stillness: Stillness | None) -> None:
        self._scheduler, self._stillness = scheduler, stillness
        self._last: Inferred
        """The row of the last frame that was inferred. The first frame always is."""
        super().__init__(scheduler.backend, scheduler.size, background)

    def place(self) -> AbstractContextManager[object]:
        """A camera that has just been still needs none, so it keeps its pace and its first movement skips the wait."""
        return nullcontext() if self.still else self._scheduler.places

    def _allocate(self, with_logits: bool) -> None:
        self._images = np.zeros((self.size, *self.backend.image_shape), np.uint8)

    def _run(self) -> None:
        areas = self._areas()
        is_new = [not self._is_still(row, *area) for row, area in enumerate(areas)]
        self.still = is_new.count(False)
        rows = is_new if self.still else slice(None)
        parts = [] if is_new[0] else [self._last]
        parts += [self._scheduler.infer(self.images[rows], np.array(areas)[rows])] if any(is_new) else []
        inferred = parts[0]
        if len(is_new) > 1 and self.still:
            inferred = rows_of(joined(*parts), np.cumsum(is_new) - is_new[0])
        self._last = rows_of(inferred, slice(-1, None)) if len(is_new) > 1 else inferred
        self.outputs, self.processed = inferred

    def _is_still(self, row: int, top: int, bottom: int, left: int, right: int) -> bool:
        picture = self._images[row, top:bottom, left:right]
        return bool(self._stillness and self._stillness.is_still(picture, self.frames[row], self.shapes[row]))
