"""Takes frames through the model: preallocated batches, and workers that overlap decoding with inference."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.common.threads import in_order
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.idle.background import Background
from sightcheck.runtime.frames.idle.count import Idle
from sightcheck.runtime.frames.image_files import decode
from sightcheck.runtime.frames.images import Image, fingerprint
from sightcheck.runtime.frames.resize import STRETCH
from sightcheck.runtime.frames.video_picture import Pixels, whole

MAX_WAITING_BYTES = 2**24
"""Bounds the full-size frames that wait in one batch."""


class Taken(NamedTuple):
    """What became of a frame."""

    frame: Frame
    is_readable: bool
    image: Pixels | None = None
    """The whole picture, unless it was decoded from a file and not kept."""
    row: int | None = None
    """Of `outputs`, if it was scored."""


class Batch:
    """Buffers for a few frames. Each call of `infer` overwrites the last one's results.

    `prepared` pictures are the model's input already, such as edits of it, and are not cropped again.
    """

    def __init__(
        self,
        backend: Backend,
        size: int,
        background: Background | None = None,
        with_logits: bool = False,
        prepared: bool = False,
    ) -> None:
        self.backend, self._fit_into = backend, STRETCH.fit_into if prepared else backend.fit_into
        self.framing = STRETCH if prepared else backend.framing
        self.size, self._background = size, background
        self.frames: list[Frame] = []
        """The frames that count, one for each row of `outputs`."""
        self.shapes: list[tuple[int, ...]] = []
        """The shapes of those frames, before resizing."""
        self.unreadable: list[Frame] = []
        self.idle: list[Idle] = []
        self.taken: list[Taken] = []
        """Every frame, in order."""
        self.still = 0
        """How many of `frames` have taken an earlier one's outputs."""
        self._allocate(with_logits)

    def _allocate(self, with_logits: bool) -> None:
        self._bind = partial(self.backend.bind, with_logits=with_logits)
        self._images = self.backend.new_images(self.size)
        self._bound = {self.size: self._bind(self._images)}
        _, self.outputs, self.processed, _ = self._bound[self.size]

    @property
    def images(self) -> Array:
        return self._images[: len(self.frames)]

    def place(self) -> AbstractContextManager[object]:
        """A live source's reader holds it from choosing its frames until they are inferred."""
        return nullcontext()

    def infer(self, frames: Iterable[Frame]) -> "Batch":
        self.frames, self.shapes, self.unreadable, self.idle, self.taken, self.still = [], [], [], [], [], 0
        for frame in frames:
            image = decode(frame.image) if isinstance(frame.image, Path) else frame.image
            if image is None:
                self.unreadable.append(frame)
                self.taken.append(Taken(frame, is_readable=False))
                continue
            kept = image if image is frame.image or frame.keep_decoded else None
            if frame.triggered is not False:
                self._fit_into(small := self._images[len(self.frames)], image)
            background = self._background
            if frame.triggered is False or (
                background and not frame.triggered and background.is_empty(self._stretched(image, small))
            ):
                mark = fingerprint(whole(image))
                self.idle.append(Idle(frame.time, None if background and background.may_repeat(mark) else mark))
                self.taken.append(Taken(frame, True, kept))
            else:
                self.taken.append(Taken(frame, True, kept, len(self.frames)))
                self.frames.append(frame)
                self.shapes.append(image.shape)
        if self.frames:
            self._run()
        return self

    def _run(self) -> None:
        if (count := len(self.frames)) not in self._bound:
            self._bound[count] = self._bind(self._images[:count])
        run, self.outputs, self.processed, areas = self._bound[count]
        if self.framing.pads:
            areas[:] = self._areas()
        run()

    def _areas(self) -> list[tuple[int, int, int, int]]:
        return [self.framing.edges(shape, self._images.shape[1:]) for shape in self.shapes]

    def _stretched(self, image: Pixels, small: Image) -> Image:
        """A background and its region speak of the whole frame, whatever part the model sees."""
        if self.framing != STRETCH:
            STRETCH.fit_into(small := np.empty(small.shape, np.uint8), image)
        return small


def batch_size(backend: Backend) -> int:
    return backend.profile.batch_size(*backend.image_shape[:2])


def infer_all(
    backend: Backend,
    frames: Iterable[Frame],
    background: Background | None = None,
    with_logits: bool = False,
    prepared: bool = False,
) -> Generator[Batch, None, None]:
    """Every frame, in order. A batch has one source, and is valid until the next is asked for."""
    size, workers = batch_size(backend), backend.cores.workers
    batches = cycle([Batch(backend, size, background, with_logits, prepared) for _ in range(2 * workers)])
    return in_order(lambda job: job[0].infer(job[1]), zip(batches, _groups(frames, size), strict=False), workers)


def _groups(frames: Iterable[Frame], size: int) -> Iterator[list[Frame]]:
    group: list[Frame] = []
    waiting = 0
    for frame in frames:
        if group and frame.source != group[0].source:
            yield group
            group, waiting = [], 0
        group.append(frame)
        waiting += getattr(frame.image, "nbytes", 0)
        if len(group) == size or waiting > MAX_WAITING_BYTES:
            yield group
            group, waiting = [], 0
    if group:
        yield group
